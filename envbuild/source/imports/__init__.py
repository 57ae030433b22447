"""Find a checkout's entry scripts and what they import. This also runs on Python 3.7."""
