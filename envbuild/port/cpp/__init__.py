"""Rewrite old C++ and CUDA for a newer torch and toolkit."""
