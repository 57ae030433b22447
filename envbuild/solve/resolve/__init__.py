"""Run the solvers that turn a plan into a lock."""
