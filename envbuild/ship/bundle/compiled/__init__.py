"""The tarball of only the compiled wheels, for a target that has its torch already."""
