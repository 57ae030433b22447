"""What `run` sets up around a command: folders, variables, ports and what pip has added."""
