"""Turn a recipe into a lock. Every choice of a version is made here."""
