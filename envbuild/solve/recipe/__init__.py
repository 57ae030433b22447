"""Read a recipe from YAML. No version is chosen here."""
