"""Run a project's own command in a sandbox, until it ends or has trained a few steps."""
