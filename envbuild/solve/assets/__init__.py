"""Pin pretrained weights and other files in the lock."""
