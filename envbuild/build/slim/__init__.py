"""Remove the device code for GPUs that the recipe does not name."""
