"""Each module here is one command: a function `command`, whose docstring is its --help text.

Each imports its work inside that function, so that start-up stays fast.
"""
