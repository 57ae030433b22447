"""Code that also runs in a built environment."""
