"""The stand-in compiler. It runs in the environment that is being built."""
