"""Prove an environment by running it."""
