"""From a YAML recipe to a checked plan."""
