"""Run another program to its end."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

# Seconds in which a program that is told to stop may clear up.
_GRACE = 3

Finished = subprocess.CompletedProcess[str]


def run_program(
    argv: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    timeout: float | None = None,
    merged: bool = False,
) -> Finished:
    """Run a program, and return its exit code and output. `merged` sends stderr to stdout.

    A timeout raises an exception. After that or Ctrl-C, the program's children are stopped too.
    """
    with subprocess.Popen(
        argv,
        cwd=cwd,
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT if merged else subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(stdin, timeout)
        except BaseException:
            _stop(process)
            raise
    return subprocess.CompletedProcess(argv, process.returncode, output, errors or "")


def _stop(process: "subprocess.Popen[str]") -> None:
    """Ask a program and its children to stop, and kill those that do not."""
    if not hasattr(os, "killpg"):  # Windows
        process.kill()
        return
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(_GRACE)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
