"""Reading and writing the kinds of file that artifacts hold."""
