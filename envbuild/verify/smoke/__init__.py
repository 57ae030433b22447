"""Test an environment by running code in it."""
