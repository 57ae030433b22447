"""Quicker ways to compile one file, taken only if the preprocessor shows the same program."""
