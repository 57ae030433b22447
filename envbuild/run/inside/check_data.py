"""Look at data folders as a job would: `check_data.py '{"data": [...], "mounts": [...]}'`.

Prints the first problem of each folder as JSON.
"""

from __future__ import annotations

import json
import os
import sys

# A fault of mounting shows early, and walking a whole data set could take an hour.
MOST_ENTRIES = 200_000


def problem(folder: str, mounts: list[str]) -> tuple[str, str, str] | None:
    """Its kind, the path, and where a link leads."""
    waiting, seen, files = [folder], {os.path.realpath(folder)}, 0
    while waiting and files + len(seen) < MOST_ENTRIES:
        current = waiting.pop()
        try:
            entries = sorted(os.scandir(current), key=lambda entry: entry.name)
        except OSError:
            return "unreadable", current, ""
        for entry in entries:
            target = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
            if not any(os.path.commonpath([target, mount]) == mount for mount in mounts):
                return "outside", entry.path, target
            if not os.path.exists(target):
                return "dangling", entry.path, target
            if os.path.isdir(target):
                if target not in seen and entry.name != "lost+found":
                    seen.add(target)
                    waiting.append(target)
            elif os.access(target, os.R_OK):
                files += 1
            else:
                return "unreadable", entry.path, ""
    return None if files or waiting else ("empty", folder, "")


if __name__ == "__main__":
    asked = json.loads(sys.argv[1])
    print(json.dumps([problem(folder, asked["mounts"]) for folder in asked["data"]]))
