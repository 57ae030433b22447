"""One module per command. Each imports its work lazily, so that start-up stays fast."""
