"""The second half of install.sh. It travels in the bundle, and runs on the staged Python (3.7+)."""
