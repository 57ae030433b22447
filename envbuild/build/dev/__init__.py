"""The compilers that stay in an environment, for code that compiles there."""
