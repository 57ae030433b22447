"""Let nvcc compile for several architectures side by side. It runs the same steps either way."""

from __future__ import annotations

import os
import re

# The variable in which a build is told how many threads each nvcc may have.
THREADS = "THREADS_FOR_EACH_NVCC"
_OWN_THREADS = re.compile(r"--threads|-t(=?\d+)?$")


def allowed_threads() -> int:
    return int(os.getenv(THREADS, "1"))


def with_threads(command: list[str]) -> list[str]:
    """Add `--threads` to a command of nvcc that has several architectures, and no such flag."""
    virtual = set(re.findall(r"arch=compute_(\w+)", " ".join(command)))
    threads = min(allowed_threads(), len(virtual))
    has_own = any(_OWN_THREADS.match(argument) for argument in command)
    if os.path.basename(command[0]) != "nvcc" or threads < 2 or has_own:
        return command
    return [*command, f"--threads={threads}"]
