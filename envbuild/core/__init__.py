"""Errors, events, the report's types and the small tools that every step shares."""
