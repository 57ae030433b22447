"""Slurm jobs, and files for Slurm, Kubernetes and CI."""
