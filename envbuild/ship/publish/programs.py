"""The outside programs that make a SIF and a squashfs."""

import os
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from envbuild.core.errors import EnvbuildError
from envbuild.core.processes import run_program

_LOG_LINES = 8


def find_program(names: Sequence[str], how_to_get: str) -> str:
    """Return the absolute path of the first of these programs that is installed."""
    for name in names:
        path = shutil.which(name)
        if path:
            return os.path.abspath(path)
    raise EnvbuildError(f"{names[0]} is not installed", how_to_get)


def help_text(*argv: str) -> str:
    return run_program(argv, merged=True).stdout


def run_tool(argv: Sequence[str], scratch: Path, env: Mapping[str, str]) -> None:
    """Run a program in `scratch`, and raise an error with its last lines if it fails."""
    result = run_program(argv, cwd=scratch, env=env, merged=True)
    _raise_if_failed(argv[0], result.returncode, result.stdout)


def feed_tool(
    argv: Sequence[str], scratch: Path, env: Mapping[str, str], feed: Callable[[IO[bytes]], None]
) -> None:
    """Do as `run_tool`, and stream what `feed` writes into the program. It may be gigabytes."""
    log = scratch / "output.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            argv, cwd=scratch, env=env, stdin=subprocess.PIPE, stdout=output, stderr=output
        )
    assert process.stdin is not None
    try:
        with suppress(BrokenPipeError), process.stdin:  # it gave up, and its log says why
            feed(process.stdin)
        process.wait()
    finally:
        process.terminate()
        process.wait()
    _raise_if_failed(argv[0], process.returncode, log.read_text(errors="replace"))


def _raise_if_failed(program: str, exit_code: int, output: str) -> None:
    if exit_code:
        last_lines = "\n".join(output.strip().splitlines()[-_LOG_LINES:])
        cause = f"{Path(program).name} failed with exit code {exit_code}:\n{last_lines}"
        raise EnvbuildError(cause, "Check that the cache's disk and DEST's have room.")
