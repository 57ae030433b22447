"""Share compiled wheels through folders, web servers and registries, under signatures."""
