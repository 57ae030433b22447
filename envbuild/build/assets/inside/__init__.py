"""Code that runs in the built environments."""
