"""The cache, and the downloads that fill it."""
