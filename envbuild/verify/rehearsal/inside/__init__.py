"""The part that runs inside an environment, on Python 3.7 or later."""
