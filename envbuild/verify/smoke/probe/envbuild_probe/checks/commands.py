"""Run the recipe's own smoke commands."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from ..isolate import describe_exit
from ..model import Outcome, Skipped, expect

# The exit code that means "skipped", as in Automake and Meson.
SKIP_CODE = 77


def check_command(command: str, scratch: Path, device: str) -> Outcome:
    """Run one command. All share a folder, so that one can read what an earlier one wrote."""
    folder = scratch / "commands"
    folder.mkdir(exist_ok=True)
    # `python` is this environment's, activated or not.
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
    argv = [b"/bin/sh", b"-ec", command.encode()]
    code = subprocess.call(argv, cwd=folder, env={**os.environ, "PATH": path})
    line = " ".join(command.split())
    shown = f"`{line}`" if len(line) <= 80 else f"`{line[:77]}...`"
    if code == SKIP_CODE:
        raise Skipped(f"{shown} asked for it, with exit code {SKIP_CODE}")
    expect(code == 0, f"{shown} {describe_exit(code)}")
    return Outcome(reason=shown)
