"""The model of a library's entry, and the choice of a release."""
