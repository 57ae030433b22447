"""Look at data folders as a job would: `check_data.py '{"data": [...], "mounts": [...]}'`.

It prints a JSON list with the first problem of each folder, or null for a folder that has none.
"""

from __future__ import annotations

import json
import os
import sys
from typing import NamedTuple

# A fault of mounting shows early, and walking a whole data set could take an hour.
MOST_ENTRIES = 200_000

# The kinds of problem.
EMPTY = "empty"
ONLY_FOLDERS = "only-folders"
UNREADABLE = "unreadable"
DANGLING = "dangling"
OUTSIDE = "outside"


class DataProblem(NamedTuple):
    """A reason why a job could not read its data."""

    kind: str
    path: str
    # Where `path` leads, if the problem is with a link.
    target: str = ""


def first_problem(folder: str, mounts: list[str]) -> DataProblem | None:
    """Walk a folder, following its links, and return the first thing that a job could not read."""
    waiting = [folder]
    folders_seen = {os.path.realpath(folder)}
    file_count = 0
    while waiting and file_count + len(folders_seen) < MOST_ENTRIES:
        current = waiting.pop()
        try:
            entries = sorted(os.scandir(current), key=lambda entry: entry.name)
        except OSError:
            return DataProblem(UNREADABLE, current)
        for entry in entries:
            target = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
            if not any(os.path.commonpath([target, mount]) == mount for mount in mounts):
                return DataProblem(OUTSIDE, entry.path, target)
            if not os.path.exists(target):
                return DataProblem(DANGLING, entry.path, target)
            if os.path.isdir(target):
                if target not in folders_seen and entry.name != "lost+found":
                    folders_seen.add(target)
                    waiting.append(target)
            elif os.access(target, os.R_OK):
                file_count += 1
            else:
                return DataProblem(UNREADABLE, entry.path)
    if file_count or waiting:
        return None
    return DataProblem(ONLY_FOLDERS if os.listdir(folder) else EMPTY, folder)


if __name__ == "__main__":
    asked = json.loads(sys.argv[1])
    print(json.dumps([first_problem(folder, asked["mounts"]) for folder in asked["data"]]))
