"""YAML in, a recipe out. It makes no choice."""
