"""The steps in order, and what each reuses."""
