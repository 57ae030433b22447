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
    """Fill RECORDS/lib, and give what the user should know."""
    lacking = {
        package["file"]: [
            name
            for names in package["libraries"]
            if all(_trouble(work, name, None) for name in names)
            for name in names
        ]
        for package in packages
    }
    if not any(package["asked"] and lacking[package["file"]] for package in packages):
        return []
    folder = records / "lib"
    folder.mkdir(parents=True)
    run_all(partial(_unpack, records), [item for item in lacking.items() if item[1]], cores)

    troubles = {path.name: _trouble(work, path.name, folder) for path in sorted(folder.iterdir())}
    for name, trouble in troubles.items():
        link = work / "env/lib" / name
        if trouble:
            (folder / name).unlink()
        elif not os.path.lexists(link):  # here Python finds it without activation
            link.symlink_to(os.path.relpath(folder / name, link.parent))
    asked = {name for package in packages if package["asked"] for name in lacking[package["file"]]}
    broken = [name for name in troubles if troubles[name] and name in asked]
    if not broken:
        return []
    return [
        f"this machine lacks {', '.join(broken)}, and Debian's copy does not load here "
        f"({troubles[broken[0]]}). Ask for the system's own, or run the image."
    ]


def _trouble(work: Path, name: str, folder: Path | None) -> str:
    """The loader's first complaint about a library. It lists, as ldd does, and runs nothing."""
    variables = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_PRELOAD": name}
    if folder:
        variables["LD_LIBRARY_PATH"] = str(folder)
    result = subprocess.run([work / "micromamba"], env=variables, capture_output=True)
    lines = (result.stderr + result.stdout).decode(errors="replace").splitlines()
    complaints = (line for line in lines if "not found" in line or "cannot be preloaded" in line)
    return next(complaints, "").rpartition(": ")[2].strip()


def _unpack(records: Path, item: tuple[str, list[str]]) -> None:
    deb, names = item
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
    """A .deb is an `ar` archive: after 8 bytes, headers of 60 with the size at 48."""
    with deb.open("rb") as file:
        file.seek(8)
        while True:
            header = file.read(60)
            size = int(header[48:58])
            if header.startswith(b"data.tar"):
                return file.read(size)
            file.seek(size + size % 2, io.SEEK_CUR)
