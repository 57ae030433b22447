"""Stop installed libraries asking for an executable stack, which glibc 2.41 refuses to them."""

from __future__ import annotations

import os
import re
import shutil
import stat
from pathlib import Path

from envbuild.binaries.inside.stack_segment import stack_withdrawal

# Only libraries are changed, because glibc still grants a program what it asks for.
LIBRARY_NAME = re.compile(r"\.so(\.[^/]*)?$")


def clear_executable_stack(path: str) -> bool:
    """Withdraw a library's request, and return whether it had one.

    A file that has other hard links is first replaced by a copy.
    """
    if not LIBRARY_NAME.search(path) or os.path.islink(path):
        return False
    with open(path, "rb") as library:
        edit = stack_withdrawal(lambda offset, size: os.pread(library.fileno(), size, offset))
    if not edit:
        return False
    status = os.stat(path)
    if status.st_nlink > 1:
        os.replace(shutil.copyfile(path, f"{path}.partial"), path)
    os.chmod(path, stat.S_IRUSR | stat.S_IWUSR)
    with open(path, "r+b") as file:
        file.seek(edit.offset)
        file.write(edit.data)
    os.chmod(path, stat.S_IMODE(status.st_mode))
    return True


def clear_executable_stacks(root: Path) -> None:
    """Withdraw the request of every library under `root`."""
    for folder, _, names in os.walk(root):
        for name in names:
            clear_executable_stack(os.path.join(folder, name))
