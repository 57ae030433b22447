"""Install conda packages, wheels and Debian packages into a tree of files."""
