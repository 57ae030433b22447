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
    """Make isal importable if the bundle has it, and return the module that decompresses wheels.

    Its wheel must be unpacked, because Python loads no compiled module from a zip.
    """
    if not wheel:
        return "zlib"
    shutil.unpack_archive(wheel, folder, "zip")
    sys.path.insert(0, str(folder))
    return "isal.isal_zlib"


def install_wheels(
    wheels: Sequence[Path], work: Path, prefix: Path, cores: int, inflater: str
) -> list[str]:
    """Put the wheels in WORK/env, and return warnings for the user."""
    interpreter = f"{prefix}/bin/{PYTHON}"
    largest_first = sorted(wheels, key=lambda wheel: -wheel.stat().st_size)
    run_all(partial(_unpack, work / "wheels", interpreter, cores, inflater), largest_first, cores)
    shebang = os.fsencode(f"#!{interpreter}")
    too_long = len(shebang) >= LONGEST_SHEBANG
    for wheel in wheels:
        root = work / "wheels" / wheel.name
        if too_long:
            _shorten_shebangs(root / "bin", shebang)
        _merge(root, work / "env")
    if too_long:
        return ["the prefix is too long for a #! line, so some scripts run only after activation"]
    return []


def _unpack(roots: Path, interpreter: str, cores: int, inflater: str, wheel: Path) -> None:
    """Install a wheel into its own folder. Its large files are filled last, side by side."""
    library = import_module(inflater)
    large_files: dict[str, Packed] = {}
    install_wheel(wheel, roots / wheel.name, interpreter, large_files)

    def fill(path: str) -> None:
        with (roots / wheel.name / path).open("wb") as file:
            file.writelines(large_files[path].blocks(library))

    # Both inflaters let threads run side by side, so that no core waits for torch's wheel.
    with ThreadPoolExecutor(min(cores, THREADS_FOR_A_WHEEL)) as pool:
        largest_first = sorted(large_files, key=lambda path: -large_files[path].member.file_size)
        list(pool.map(fill, largest_first))


def _shorten_shebangs(scripts: Path, shebang: bytes) -> None:
    """Make scripts find Python on PATH, as micromamba does for conda's scripts."""
    for script in scripts.glob("*"):
        if not script.is_file():
            continue
        with script.open("rb") as file:
            if file.readline(len(shebang) + 1).strip() != shebang:
                continue
            body = file.read()
        script.write_bytes(f"#!/usr/bin/env {PYTHON}\n".encode() + body)


def _merge(source: Path, target: Path) -> None:
    """Move a folder's content into another. If both have a file, the one that is moved wins."""
    for entry in list(source.iterdir()):
        place = target / entry.name
        if entry.is_dir() and place.is_dir():
            _merge(entry, place)
        else:
            entry.replace(place)
