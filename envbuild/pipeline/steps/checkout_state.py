"""Fingerprint a whole checkout, since a recipe's smoke commands may read any file of it."""

import hashlib
import os
import stat
from collections.abc import Collection
from pathlib import Path

from envbuild.core.files import sha256_of
from envbuild.source.checkout import Checkout

# Beyond this, as with a data set in the checkout, testing again is quicker than looking.
MOST_ENTRIES = 20_000
_LARGEST_HASHED = 1 << 20
_NEVER_READ = (".git", "__pycache__")


def checkout_state(root: Path, ignored: Collection[Path]) -> str | None:
    """Return a hash that changes with any file outside `ignored`, or None if there are too many."""
    names = _all_file_names(Checkout(root), ignored)
    if names is None:
        return None
    digest = hashlib.sha256()
    for name in sorted(names):
        digest.update(ascii((name, _file_state(root / name))).encode())
    return digest.hexdigest()


def _all_file_names(checkout: Checkout, ignored: Collection[Path]) -> list[str] | None:
    """List every file that a command can read, or return None if there are too many.

    `Checkout.names` would not do: it leaves out linked folders, and files that git ignores.
    """
    folders_seen = {os.path.realpath(folder) for folder in ignored}
    names = []
    waiting = [""]
    while waiting:
        for entry in checkout.entries(waiting.pop()).values():
            if not entry.is_folder:
                names.append(entry.name)
                continue
            real_folder = os.path.realpath(checkout.root / entry.name)
            if entry.basename not in _NEVER_READ and real_folder not in folders_seen:
                waiting.append(entry.name)
            folders_seen.add(real_folder)
        if len(names) + len(folders_seen) > MOST_ENTRIES:
            return None
    return names


def _file_state(file: Path) -> object:
    """Return the hash of a small file, and the size and times of a large one."""
    try:
        status = file.stat()
        if stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_HASHED:
            return status.st_mode, sha256_of(file)
    except OSError as error:
        return error.errno
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns
