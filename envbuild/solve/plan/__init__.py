"""Recipe, catalog and tables in; a checked plan or a refusal out."""
