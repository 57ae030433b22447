"""The compiler wrapper. It runs in the environment that is being built."""
