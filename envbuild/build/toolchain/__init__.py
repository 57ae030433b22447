"""Unpack the locked compilers, and present them to a package's build."""
