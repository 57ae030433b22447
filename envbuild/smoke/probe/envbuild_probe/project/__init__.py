"""Prove a checkout: make the imports of its entry scripts, without running them."""
