"""Find Python that needs CUDA, and rewrite it to run on either device."""
