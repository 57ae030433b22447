"""Deliver an environment: as an image, a bundle, another tool's lock or a cluster's job."""
