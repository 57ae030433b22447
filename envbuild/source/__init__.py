"""Read users' code without running it. No other package walks a checkout or parses it."""
