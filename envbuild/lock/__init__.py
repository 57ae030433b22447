"""The lock format."""
