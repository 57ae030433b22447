"""Code that runs on the target, with the Python that has its torch."""
