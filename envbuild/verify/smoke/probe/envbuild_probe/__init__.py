"""The smoke test, as it runs inside an environment: Python 3.7 or later, and no envbuild.

No module imports torch at its top, so that a torch which crashes at import is still reported.
"""
