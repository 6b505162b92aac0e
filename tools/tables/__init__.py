"""Typing, querying and charting tables. It runs in capped processes, so it imports no Django."""
