"""Write a recipe's lock file, which the user may keep elsewhere behind a symbolic link."""

import os
from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.core.events import LockChanged, emit, note
from envbuild.core.files import write_whole
from envbuild.lock.changes import changes_between
from envbuild.lock.io import dump_lock, read_lock
from envbuild.lock.model import Lock


def write_lock(path: Path, lock: Lock) -> None:
    """Write a lock. If `path` is a symbolic link, keep it and replace the file that it leads to.

    The link may have come with a stranger's repository, so it must lead to a lock.
    """
    if path.is_symlink():
        target = Path(os.path.realpath(path))
        if not _is_lock_file(target):
            cause = f"the lock is a link to {target}, which is not a lock"
            fix = "Remove the link, or point it to a file whose name ends in .lock.json."
            raise InputError(cause, fix, Location(str(path)))
        path = target
    write_whole(path, dump_lock(lock))


def announce_changes(environment: str, old: Lock | None, new: Lock) -> None:
    """Say which packages a new lock adds, removes and moves. A first lock has no changes."""
    changes = changes_between(old, new) if old else []
    for change in changes:
        note(str(change))
    if changes:
        emit(LockChanged(environment, [change.model_dump() for change in changes]))


def _is_lock_file(path: Path) -> bool:
    """Return whether a file holds a lock, or is named like one and so may be damaged or missing."""
    if path.name.endswith(".lock.json"):
        return True
    try:
        read_lock(path)
    except (InputError, OSError):
        return False
    return True
