"""Read what other tools have pinned: their locks, freezes, and installed environments."""
