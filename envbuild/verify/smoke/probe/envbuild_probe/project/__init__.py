"""Test a checkout: make the imports of its entry scripts, without running the scripts."""
