"""Quicker ways to compile one file, each taken only where its own code cannot tell."""
