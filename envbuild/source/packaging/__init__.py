"""Read a package's metadata, and find the files that its build needs."""
