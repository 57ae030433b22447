"""What envbuild knows of the outside world, as tables: versions, GPUs, libraries and names."""
