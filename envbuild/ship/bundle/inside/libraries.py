"""Supply the shared libraries of `apt:` that this machine lacks. Its own are never hidden."""

from __future__ import annotations

import io
import os
import re
import shutil
import subprocess
import tarfile
from functools import partial
from pathlib import Path
from typing import Any, Mapping, Sequence

from .workers import run_all

LIBRARY = re.compile(r"\./(?:usr/)?lib/(?:\w+-linux-gnu/)?([^/]+\.so(?:\.[^/]*)?)")
COPYRIGHT = re.compile(r"\./usr/share/doc/[^/]+/copyright")


def supply_libraries(
    packages: Sequence[Mapping[str, Any]], work: Path, records: Path, cores: int
) -> list[str]:
    """Unpack the missing libraries into RECORDS/lib, and return warnings for the user.

    `packages` are the manifest's `system` entries.
    """
    missing_by_deb = {package["file"]: _missing_libraries(package, work) for package in packages}
    wanted = set()
    for package in packages:
        if package["asked"]:
            wanted.update(missing_by_deb[package["file"]])
    if not wanted:
        return []
    folder = records / "lib"
    folder.mkdir(parents=True)
    jobs = [(deb, names) for deb, names in missing_by_deb.items() if names]
    run_all(partial(_unpack_libraries, records), jobs, cores)

    # All are tried before any is removed, since they may need each other.
    errors = {}
    for path in sorted(folder.iterdir()):
        errors[path.name] = load_error(work / "micromamba", path.name, folder)
    for name, error in errors.items():
        link = work / "env/lib" / name
        if error:
            (folder / name).unlink()
        elif not os.path.lexists(link):  # here Python finds it without activation
            link.symlink_to(os.path.relpath(folder / name, link.parent))
    broken = [name for name in errors if errors[name] and name in wanted]
    if not broken:
        return []
    return [
        f"this machine lacks {', '.join(broken)}, and Debian's copy does not load here "
        f"({errors[broken[0]]}). Ask for the system's own, or run the image."
    ]


def _missing_libraries(package: Mapping[str, Any], work: Path) -> list[str]:
    """Return both possible names of each library that this machine loads under neither."""
    missing = []
    for names in package["libraries"]:
        if all(load_error(work / "micromamba", name) for name in names):
            missing += names
    return missing


def load_error(program: Path, name: str, folder: Path | None = None) -> str:
    """Return the loader's first complaint about a library, or "" if `program` can load it.

    The loader only lists what it would load, as for ldd. It does not run the program.
    """
    variables = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_PRELOAD": name}
    if folder:
        variables["LD_LIBRARY_PATH"] = str(folder)
    result = subprocess.run([program], env=variables, capture_output=True)
    for line in (result.stderr + result.stdout).decode(errors="replace").splitlines():
        if "not found" in line or "cannot be preloaded" in line:
            return line.rpartition(": ")[2].strip()
    return ""


def _unpack_libraries(records: Path, job: tuple[str, list[str]]) -> None:
    """Copy the named libraries out of a .deb, with its copyright file."""
    deb, names = job
    with tarfile.open(fileobj=io.BytesIO(data_of(Path(deb)))) as archive:
        for member in archive.getmembers():
            library = LIBRARY.fullmatch(member.name)
            if library and library[1] in names:
                target = records / "lib" / library[1]
            elif COPYRIGHT.fullmatch(member.name) and member.isfile():
                target = records / "licenses" / Path(deb).stem / "copyright"
            else:
                continue
            try:
                content = archive.extractfile(member)
            except KeyError:  # a link into another package
                continue
            if content:
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)


def data_of(deb: Path) -> bytes:
    """Return the compressed tar that holds a .deb's files.

    A .deb is an `ar` archive. After 8 bytes come its members, each padded to an even length, and
    each with a header of 60 bytes that has its size at offset 48.
    """
    with deb.open("rb") as file:
        file.seek(8)
        while True:
            header = file.read(60)
            size = int(header[48:58])
            if header.startswith(b"data.tar"):
                return file.read(size)
            file.seek(size + size % 2, io.SEEK_CUR)
