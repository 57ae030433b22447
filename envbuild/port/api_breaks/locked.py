"""Give a lock's versions the names that the table of breaks uses."""

import re

from envbuild.knowledge.compat.versions import leading
from envbuild.lock.model import Lock
from envbuild.lock.provided import installed_versions
from envbuild.port.api_breaks.table import releases, shipped_breaks


def locked_versions(lock: Lock) -> dict[str, str]:
    """Return the version of Python and of each package. spconv-cu118 also counts as spconv."""
    python_and_torch = {"python": leading(lock.python, 3), "torch": leading(lock.torch.version, 3)}
    installed = installed_versions(lock)
    without_cuda_suffix = {
        re.sub(r"-cu\d+$", "", name): version for name, version in installed.items()
    }
    return without_cuda_suffix | installed | python_and_torch


def wanted_edits(lock: Lock) -> list[str]:
    """Name the rows that a port edits under this lock, for the key of a ported wheel.

    Unlike the versions themselves, these stay the same when an unrelated package is added.
    """
    known = releases(locked_versions(lock))
    return [row.name for row in shipped_breaks() if row.is_wanted(known)]
