"""Pretrained weights and other files: pinned in the lock, and put where libraries look."""
