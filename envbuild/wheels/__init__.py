"""Toolchains, and wheels built from source."""
