"""Find and fix Python that a newer release of Python or of a library breaks."""
