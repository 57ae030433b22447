"""Make a plan from a recipe, the catalog and the compatibility tables, and check it."""
