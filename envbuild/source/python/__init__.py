"""Parse Python files and notebooks, resolve their names, and edit their text."""
