"""Change a recipe that `init` wrote, when locking or building it fails."""
