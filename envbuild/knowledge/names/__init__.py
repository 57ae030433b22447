"""Find the pip, conda or Debian package that provides a module, a header or a shared library."""
