"""The outside programs that make a SIF and a squashfs."""

import os
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from envbuild.core.errors import EnvbuildError

_LOG_LINES = 8


def find_program(names: Sequence[str], how_to_get: str) -> str:
    for name in names:
        if found := shutil.which(name):
            return os.path.abspath(found)
    raise EnvbuildError(f"{names[0]} is not installed", how_to_get)


def help_text(*argv: str) -> str:
    result = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return (result.stdout + result.stderr).decode(errors="replace")


def run_program(
    argv: Sequence[str],
    scratch: Path,
    *,
    env: Mapping[str, str] | None = None,
    feed: Callable[[IO[bytes]], None] | None = None,
) -> None:
    """Run in `scratch`, with whatever `feed` writes as the input."""
    log = scratch / "output.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            argv, cwd=scratch, env=env, stdin=subprocess.PIPE, stdout=output, stderr=output
        )
    assert process.stdin is not None
    try:
        with suppress(BrokenPipeError), process.stdin:  # it gave up, and its log says why
            if feed:
                feed(process.stdin)
        process.wait()
    finally:
        process.terminate()
        process.wait()
    if process.returncode:
        said = "\n".join(log.read_text(errors="replace").strip().splitlines()[-_LOG_LINES:])
        cause = f"{Path(argv[0]).name} failed with exit code {process.returncode}:\n{said}"
        raise EnvbuildError(cause, "Check that the cache's disk and DEST's have room.")
