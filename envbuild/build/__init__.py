"""Turn a lock into the files of an environment."""
