"""List every file of a new install; and, as `inventory.py PREFIX RECORDS`, name what has changed.

Sizes stand in for hashes, which would add gigabytes of reading to every install.
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

INVENTORY = "files.json"
_MOST_NAMED = 5


def _mark(path: str) -> int | str:
    return os.readlink(path) if os.path.islink(path) else os.lstat(path).st_size


def inventory_of(root: Path) -> dict[str, int | str]:
    """Each file's size and each link's target. Python may write or drop bytecode at any time."""
    marks = {}
    for folder, folders, names in os.walk(root):
        links = [name for name in folders if os.path.islink(os.path.join(folder, name))]
        for name in [*names, *links]:
            if not name.endswith(".pyc"):
                path = os.path.join(folder, name)
                marks[path[len(str(root)) + 1 :]] = _mark(path)
    return marks


def _changes(prefix: str, records: str) -> list[str]:
    try:
        marks = json.loads(Path(prefix, records, INVENTORY).read_bytes())
    except (OSError, ValueError):
        return [f"{records}/{INVENTORY} cannot be read"]
    changes = []
    for name, mark in sorted(marks.items()):
        try:
            if _mark(os.path.join(prefix, name)) != mark:
                changes.append(f"{name} has changed")
        except PermissionError:
            changes.append(f"{name} cannot be read")
        except OSError:
            changes.append(f"{name} is missing")
    return changes


def main(prefix: str, records: str) -> None:
    changes = _changes(prefix, records)
    for change in changes[:_MOST_NAMED]:
        print(f"  {change}")
    if changes[_MOST_NAMED:]:
        print(f"  and {len(changes) - _MOST_NAMED} more")


if __name__ == "__main__":
    main(*sys.argv[1:])
