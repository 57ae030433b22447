"""From a plan to a lock."""
