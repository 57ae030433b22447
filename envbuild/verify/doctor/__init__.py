"""Check this host, and explain the errors in a log."""
