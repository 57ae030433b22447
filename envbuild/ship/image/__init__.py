"""Layers, the Debian base and the image made of them."""
