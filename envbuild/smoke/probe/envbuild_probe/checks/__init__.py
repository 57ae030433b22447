"""The checks. Each takes a device, and passes by returning; `catalog` says when it applies."""
