"""Install wheels side by side, each in a folder of its own, then merge them in order."""

from __future__ import annotations

import base64
import hashlib
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Mapping, Sequence

from envbuild.build.install.inside.unpacking import Packed, install_wheel

from .reuse import link_or_copy
from .sharing import keep_in_store
from .workers import run_all

PYTHON = f"python{sys.version_info[0]}.{sys.version_info[1]}"
# What kernels before 5.1 read of a script's first line.
LONGEST_SHEBANG = 127
THREADS_FOR_A_WHEEL = 4
# What the scripts of a stored wheel name, since they belong to no version yet.
_STORED_INTERPRETER = f"/envbuild/bin/{PYTHON}"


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
    wheels: Sequence[Path],
    work: Path,
    prefix: Path,
    cores: int,
    inflater: str,
    store_entries: Mapping[Path, Path],
) -> list[str]:
    """Put the wheels in WORK/env, and return warnings for the user.

    For a site, `store_entries` has each wheel's place in the store.
    """
    interpreter = f"{prefix}/bin/{PYTHON}"
    largest_first = sorted(wheels, key=lambda wheel: -wheel.stat().st_size)
    if store_entries:
        install = partial(_link_from_store, work, store_entries, interpreter, cores, inflater)
    else:
        install = partial(_unpack, work / "wheels", interpreter, cores, inflater)
    run_all(install, largest_first, cores)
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


def _link_from_store(
    work: Path,
    store_entries: Mapping[Path, Path],
    interpreter: str,
    cores: int,
    inflater: str,
    wheel: Path,
) -> None:
    """Fill a wheel's folder from the site's store. Unpack it there first, if it is new."""
    entry = store_entries[wheel]
    if not (work / "claims" / wheel.name).exists():
        _unpack(work / "new", _STORED_INTERPRETER, cores, inflater, wheel)
        keep_in_store(work / "new" / wheel.name, entry)
    root = work / "wheels" / wheel.name
    shutil.copytree(entry / "files", root, copy_function=link_or_copy)
    _name_interpreter(root, interpreter)


def _name_interpreter(root: Path, interpreter: str) -> None:
    """Give a stored wheel's scripts this version's Python, and RECORD their new hashes."""
    placeholder = os.fsencode(f"#!{_STORED_INTERPRETER}")
    for script in list(root.glob("bin/*")):
        if not script.is_file():
            continue
        with script.open("rb") as file:
            if file.read(len(placeholder)) != placeholder:
                continue
            body = file.read()
        content = os.fsencode(f"#!{interpreter}") + body
        _replace_content(script, content)
        for record in root.glob(f"lib/{PYTHON}/site-packages/*.dist-info/RECORD"):
            old, new = _record_fields(placeholder + body), _record_fields(content)
            _replace_content(record, record.read_bytes().replace(old, new))


def _record_fields(content: bytes) -> bytes:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return b"sha256=%s,%d" % (digest, len(content))


def _replace_content(path: Path, content: bytes) -> None:
    """Write a new file in place of one that may be a link into the store."""
    mode = path.stat().st_mode
    path.unlink()
    path.write_bytes(content)
    path.chmod(mode)


def _shorten_shebangs(scripts: Path, shebang: bytes) -> None:
    """Make scripts find Python on PATH, as micromamba does for conda's scripts."""
    for script in list(scripts.glob("*")):
        if not script.is_file():
            continue
        with script.open("rb") as file:
            if file.readline(len(shebang) + 1).strip() != shebang:
                continue
            body = file.read()
        _replace_content(script, f"#!/usr/bin/env {PYTHON}\n".encode() + body)


def _merge(source: Path, target: Path) -> None:
    """Move a folder's content into another. If both have a file, the one that is moved wins."""
    for entry in list(source.iterdir()):
        place = target / entry.name
        if entry.is_dir() and place.is_dir():
            _merge(entry, place)
        else:
            entry.replace(place)
