"""Turn facts into findings. Nothing here opens a binary."""
