"""Rewrite build scripts so that they work for the target, on a machine with no GPU."""
