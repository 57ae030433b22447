"""Install the programs of `apt:`, such as git or ffmpeg, so that they run on any distribution.

The Debian packages are unpacked into a folder of their own. Each program there is replaced by a
script that starts it with Debian's own loader and libraries, so the target's glibc does not matter.
"""

from __future__ import annotations

import io
import os
import posixpath
import re
import shlex
import shutil
import tarfile
from functools import partial
from pathlib import Path
from typing import Sequence

from .libraries import data_of
from .workers import run_all

# Both lie among the environment's records. `activate` puts PROGRAMS last on PATH.
ROOT = "debian"
PROGRAMS = "bin"

_MERGED_INTO_USR = ("bin", "sbin", "lib", "lib64")
_DOCUMENTATION = re.compile(
    r"usr/share/(man|info|locale|lintian)/|usr/share/doc/[^/]+/(?!copyright$)"
)
_LIBRARY_NAME = re.compile(r".+\.so(\.[\d.]+)?")
# git would look for its subcommands and its templates under /usr.
_GIT_FOLDERS = {
    "GIT_EXEC_PATH": "usr/lib/git-core",
    "GIT_TEMPLATE_DIR": "usr/share/git-core/templates",
}


def install_programs(
    debs: Sequence[str], programs: Sequence[str], records: Path, final_records: Path, cores: int
) -> None:
    """Unpack `debs` under `records`, which will be moved to `final_records`.

    `programs` are the paths in Debian of those that go on PATH.
    """
    if not programs:
        return
    root = records / ROOT
    run_all(partial(_unpack, root), list(debs), cores)
    _wrap_programs(root, final_records / ROOT)
    (records / PROGRAMS).mkdir()
    for name in programs:
        program = _merged_usr_path(name)
        link = records / PROGRAMS / posixpath.basename(program)
        if (root / program).is_file() and not os.path.lexists(link):
            link.symlink_to(f"../{ROOT}/{program}")


def _merged_usr_path(name: str) -> str:
    """Return a path relative to the root, as on a system whose /bin and /lib lead into /usr."""
    path = posixpath.normpath(f"/{name}").lstrip("/")
    return f"usr/{path}" if path.partition("/")[0] in _MERGED_INTO_USR else path


def _unpack(root: Path, deb: str) -> None:
    """Unpack a .deb into `root`, without its documentation."""
    with tarfile.open(fileobj=io.BytesIO(data_of(Path(deb)))) as archive:
        for member in archive:
            place = _merged_usr_path(member.name)
            target = root / place
            if member.isdir() or _DOCUMENTATION.match(place) or os.path.lexists(target):
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            if member.issym():
                # Even an absolute link stays inside the root.
                leads_to = posixpath.join(posixpath.dirname(member.name), member.linkname)
                target.symlink_to(os.path.relpath(root / _merged_usr_path(leads_to), target.parent))
                continue
            content = archive.extractfile(member)
            if content:
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
                if member.mode & 0o100:
                    _make_executable(target)


def _make_executable(path: Path) -> None:
    """Let whoever may read the file also run it."""
    mode = path.stat().st_mode
    path.chmod(mode | (mode & 0o444) >> 2)


def _is_dynamic_program(path: Path) -> bool:
    """Return whether this is an ELF program that needs the dynamic loader."""
    if path.is_symlink() or not path.is_file() or _LIBRARY_NAME.fullmatch(path.name):
        return False
    with path.open("rb") as file:
        start = file.read(4096)
    return start.startswith(b"\x7fELF") and b"/ld-linux" in start


def _wrap_programs(root: Path, final_root: Path) -> None:
    """Replace each dynamic program with a script that starts it through Debian's loader."""

    def final(path: Path) -> str:
        return str(final_root / path.relative_to(root))

    (loader,) = root.glob("usr/lib/*-linux-gnu/ld-linux*.so.*")
    # Debian's install scripts would link some libraries, such as BLAS, out of their subfolders.
    subfolders = sorted({library.parent for library in loader.parent.glob("*/lib*.so*")})
    library_folders = [loader.parent, root / "usr/lib", *subfolders]
    library_path = ":".join(final(folder) for folder in library_folders)
    start = f"exec {shlex.quote(final(loader))} --library-path {shlex.quote(library_path)}"
    programs = [path for path in root.rglob("*") if _is_dynamic_program(path)]
    for path in programs:
        binary = path.with_name(f".{path.name}.elf")
        path.rename(binary)
        lines = ["#!/bin/sh"]
        if path.name.startswith("git"):
            for name, folder in _GIT_FOLDERS.items():
                lines.append(
                    f'[ -n "${name}" ] || export {name}={shlex.quote(final(root / folder))}'
                )
        lines.append(f'{start} --argv0 "$0" {shlex.quote(final(binary))} "$@"')
        path.write_text("\n".join(lines) + "\n", "utf-8")
        _make_executable(path)
