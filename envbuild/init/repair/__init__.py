"""Correct a recipe that `init` wrote: a diagnosis, one table, and the amendments it gives."""
