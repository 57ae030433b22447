"""Build a source package into a wheel."""
