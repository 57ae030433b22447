"""conda, wheel and deb files into a tree."""
