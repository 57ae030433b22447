"""List every file of a new install; and, as `inventory.py PREFIX RECORDS`, name what has changed.

Sizes stand in for hashes, which would add gigabytes of reading to every install.
"""

from __future__ import annotations

import json
import os
import stat
import sys
from pathlib import Path

INVENTORY = "files.json"
_MAX_SHOWN = 5


def _fingerprint(path: str) -> int | str:
    status = os.lstat(path)
    return os.readlink(path) if stat.S_ISLNK(status.st_mode) else status.st_size


def inventory_of(root: Path) -> dict[str, int | str]:
    """Return each file's size and each link's target, by relative path.

    Bytecode is left out, because Python may write or drop it at any time.
    """
    inventory = {}
    start = len(str(root)) + 1
    waiting = [str(root)]
    while waiting:
        for entry in os.scandir(waiting.pop()):
            if entry.is_dir(follow_symlinks=False):
                waiting.append(entry.path)
            elif not entry.name.endswith(".pyc"):
                inventory[entry.path[start:]] = _fingerprint(entry.path)
    return inventory


def _changes(prefix: str, records: str) -> list[str]:
    """Describe each file that no longer matches the inventory."""
    try:
        inventory = json.loads(Path(prefix, records, INVENTORY).read_bytes())
    except (OSError, ValueError):
        return [f"{records}/{INVENTORY} cannot be read"]
    changes = []
    for name, recorded in sorted(inventory.items()):
        try:
            if _fingerprint(os.path.join(prefix, name)) != recorded:
                changes.append(f"{name} has changed")
        except PermissionError:
            changes.append(f"{name} cannot be read")
        except OSError:
            changes.append(f"{name} is missing")
    return changes


def main(prefix: str, records: str) -> None:
    """Print the first few changes, or nothing if there are none."""
    changes = _changes(prefix, records)
    for change in changes[:_MAX_SHOWN]:
        print(f"  {change}")
    if len(changes) > _MAX_SHOWN:
        print(f"  and {len(changes) - _MAX_SHOWN} more")


if __name__ == "__main__":
    main(*sys.argv[1:])
