"""REST APIs as servers: reading a description into tools, and making an operation's request.

`description` and `schemas` run in a process of their own, so they import nothing of Django.
"""
