"""Debian's Lmod."""

from pathlib import Path

import pytest

_START = Path("/usr/share/lmod/lmod/init/bash")


def lmod_start():
    """Return the line of bash that defines `module`, as a cluster's profile does."""
    if not _START.exists():
        pytest.skip("Lmod is not installed")
    return f". {_START}"
