"""Where a command runs: in a container or on the host."""
