"""This package reads the command line and prints the results. The work is done elsewhere.

`start.py` is the entry point, and `commands/` has one module for each command. Many imports here
are inside functions, so that `--help` and quick commands load only what they use.
"""
