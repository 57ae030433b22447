"""Checks of this host, and explanations of error logs."""
