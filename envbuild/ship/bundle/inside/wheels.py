"""Install wheels side by side, each in a folder of its own, then merge them in order."""

from __future__ import annotations

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Sequence

from envbuild.build.install.inside.unpacking import Packed, install_wheel

from .workers import run_all

PYTHON = f"python{sys.version_info[0]}.{sys.version_info[1]}"
# What kernels before 5.1 read of a script's first line.
LONGEST_SHEBANG = 127
THREADS_FOR_A_WHEEL = 4


def unpack_inflater(wheel: str, folder: Path) -> str:
    """Gives the name of the module that inflates. Python loads no compiled one from a zip."""
    if not wheel:
        return "zlib"
    shutil.unpack_archive(wheel, folder, "zip")
    sys.path.insert(0, str(folder))
    return "isal.isal_zlib"


def install_wheels(
    wheels: Sequence[Path], work: Path, prefix: Path, cores: int, inflater: str
) -> list[str]:
    """Put the wheels in WORK/env, and give what the user should know."""
    interpreter = f"{prefix}/bin/{PYTHON}"
    largest_first = sorted(wheels, key=lambda wheel: -wheel.stat().st_size)
    run_all(partial(_unpack, work / "wheels", interpreter, cores, inflater), largest_first, cores)
    shebang = os.fsencode(f"#!{interpreter}")
    too_long = len(shebang) >= LONGEST_SHEBANG
    for root in (work / "wheels" / wheel.name for wheel in wheels):
        if too_long:
            _look_up_python(root / "bin", shebang)
        _merge(root, work / "env")
    if too_long:
        return ["the prefix is too long for a #! line, so some scripts run only after activation"]
    return []


def _unpack(roots: Path, interpreter: str, cores: int, inflater: str, wheel: Path) -> None:
    library = import_module(inflater)
    empty: dict[str, Packed] = {}
    install_wheel(wheel, roots / wheel.name, interpreter, empty)

    def fill(path: str) -> None:
        with (roots / wheel.name / path).open("wb") as file:
            file.writelines(empty[path].blocks(library))

    # Both inflaters let threads run side by side, so that no core waits for torch's wheel.
    with ThreadPoolExecutor(min(cores, THREADS_FOR_A_WHEEL)) as pool:
        list(pool.map(fill, sorted(empty, key=lambda path: -empty[path].member.file_size)))


def _look_up_python(scripts: Path, shebang: bytes) -> None:
    """Do as micromamba does for conda's scripts."""
    for script in filter(Path.is_file, scripts.glob("*")):
        with script.open("rb") as file:
            rest = file.read() if file.readline(len(shebang) + 1).strip() == shebang else None
        if rest is not None:
            script.write_bytes(f"#!/usr/bin/env {PYTHON}\n".encode() + rest)


def _merge(source: Path, target: Path) -> None:
    """Of two wheels with one file, such as nvidia/__init__.py, the later wins."""
    for entry in list(source.iterdir()):
        place = target / entry.name
        if entry.is_dir() and place.is_dir():
            _merge(entry, place)
        else:
            entry.replace(place)
