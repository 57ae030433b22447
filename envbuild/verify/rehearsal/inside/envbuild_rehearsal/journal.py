"""The file to which every process of a rehearsed command appends what it has seen."""

from __future__ import annotations

import json
import os

# The journal's path, the folder of the working copy, and the process that stands for the command.
JOURNAL = "ENVBUILD_REHEARSAL"
COPY = "ENVBUILD_REHEARSAL_COPY"
LEADER = "ENVBUILD_REHEARSAL_LEADER"

# The kinds of entry.
IMPORTING = "importing"
IMPORTED = "imported"
FAKE_GPU = "fake gpu"
REAL_GPU = "real gpu"
MODEL = "model"
STEP = "step"
ENOUGH = "enough"
KERNEL = "kernel"
DOWNLOAD = "download"
NO_PROGRAM = "no program"
IMPORT_ERROR = "import error"
ERROR = "error"
EXIT = "exit"

# Read once, because a script may clear its variables.
_path = os.environ.get(JOURNAL, os.devnull)


def note(kind: str, subject: str = "", destination: str = "") -> None:
    """Append one entry. A single write keeps the lines of several processes apart."""
    line = json.dumps({"kind": kind, "subject": subject, "destination": destination})
    handle = os.open(_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    try:
        os.write(handle, f"{line}\n".encode())
    finally:
        os.close(handle)
