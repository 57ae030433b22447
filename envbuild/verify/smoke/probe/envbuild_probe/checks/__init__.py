"""The checks. Each takes a device and passes by returning. suite.py says when each applies."""
