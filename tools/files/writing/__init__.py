"""Making the files that people download."""
