"""The work behind each command, with no terminal output."""
