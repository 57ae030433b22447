"""Compilers as files and variables."""
