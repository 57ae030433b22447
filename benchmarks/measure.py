"""Time a command, and describe one comparison."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ENVBUILD = (sys.executable, "-m", "envbuild")
# Ends its output with the peak of envbuild's own process, without its compilers and Docker.
_WITH_PEAK = """
import atexit, re
from envbuild.cli.start import main
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
main()
"""


@dataclass(frozen=True)
class Row:
    work: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    unit: str = "s"

    def __str__(self) -> str:
        against = (
            f"{self.theirs:.3g} {self.unit} | {self.theirs / self.ours:.3g}" if self.theirs else "|"
        )
        return f"| {self.work} | {self.peer} | {self.ours:.3g} {self.unit} | {against} |"


def run(*argv: object, env: Mapping[str, str] | None = None) -> tuple[float, str]:
    """Seconds and standard output."""
    os.sync()  # so that nobody pays for the writes of the step before
    started = time.monotonic()
    result = subprocess.run(
        list(map(str, argv)), env={**os.environ, **(env or {})}, capture_output=True, text=True
    )
    seconds = time.monotonic() - started
    if result.returncode:
        sys.exit(f"{argv} failed:\n{(result.stdout + result.stderr)[-4000:]}")
    return seconds, result.stdout


def cpu_seconds() -> float:
    """Return the processor time that all finished commands have taken, with their children."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def with_peak(*argv: object, env: Mapping[str, str] | None = None) -> tuple[float, str, float]:
    """Seconds, standard output and megabytes of an envbuild command."""
    seconds, output = run(sys.executable, "-c", _WITH_PEAK, *argv, env=env)
    said, _, peak = output.rstrip().rpartition("\n")
    return seconds, said, int(peak) * 1024 / 1e6


def best(*argv: object, env: Mapping[str, str] | None = None, repeats: int = 5) -> float:
    return min(run(*argv, env=env)[0] for _ in range(repeats))


def installed(recipe: str, without: Sequence[str], scratch: Path) -> Path:
    flags = (f"--without={name}" for name in without)
    command = ["bundle", recipe, *flags, "--engine=host", "--out", scratch, "--json"]
    made = json.loads(run(*ENVBUILD, *command)[1])
    run("tar", "-xf", bundle := made["bundle"][0]["path"], "-C", scratch)
    os.remove(bundle)
    run("sh", scratch / made["name"] / "install.sh", "--ignore-driver", scratch / "env")
    shutil.rmtree(scratch / made["name"])
    return scratch / "env"


def sizes_by_inode(folder: Path) -> dict[int, int]:
    """Return the disk space of all that a folder holds. A file with several names counts once."""
    sizes = {}
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            status = os.lstat(os.path.join(parent, name))
            sizes[status.st_ino] = status.st_blocks * 512
    return sizes
