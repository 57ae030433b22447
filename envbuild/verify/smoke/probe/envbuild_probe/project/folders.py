"""Let a module that makes its output folders as it is imported go on, where it cannot write."""

from __future__ import annotations

import errno
import os
from pathlib import Path
from typing import Any, Callable

# What a sandbox answers to a write outside its scratch folder.
REFUSED = (errno.EROFS, errno.EACCES, errno.EPERM)


def pretend_to_make_folders(root: str, scratch: str) -> None:
    """Tell a module that it made a folder in the checkout, or one that the sandbox refused.

    Many modules make their output folders at once, and write there only later.
    """

    def is_in_checkout(path: Any) -> bool:
        place = os.path.abspath(os.fsdecode(path))
        return place.startswith(f"{root}/") and not place.startswith(f"{scratch}/")

    def pretending(make: Callable[..., None]) -> Callable[..., None]:
        def mkdir(path: Any, *arguments: Any, **options: Any) -> None:
            if is_in_checkout(path):
                return
            try:
                make(path, *arguments, **options)
            except OSError as error:
                # A folder that was only pretended cannot hold another.
                if error.errno not in (*REFUSED, errno.ENOENT):
                    raise

        return mkdir

    # Before Python 3.11, pathlib has its own reference to os.mkdir.
    for owner in (os, Path):
        setattr(owner, "mkdir", pretending(owner.mkdir))  # noqa: B010
