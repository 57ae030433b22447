"""Recognise envbuild's own files in a user's folder: recipes, locks, reports and outputs.

If they counted as sources, each build would change the hash of the folder that it was made from.
"""

import os
import re
import tarfile
from collections.abc import Container
from pathlib import Path

_OWN_NAME = re.compile(r"[0-9a-f]{16}\.tar|envbuild\.ya?ml|\..*\.(partial|writing)")
# A package's own data may have these endings too, so the file's first lines decide.
_CONTENT_BY_ENDING = {
    ".lock.json": re.compile(rb'"format": \d+,.*"recipe": "', re.DOTALL),
    ".report.json": re.compile(rb'"format": \d+,\s*"name": '),
    ".report.html": re.compile(rb'content="envbuild report'),
}
_BUNDLE_PART = re.compile(r"(.+)\.(tar(\.\d{3})?|join\.sh)")
# The time of every file in a bundle.
_BUNDLE_TIME = 946_684_800


def is_envbuilds_file(folder: Path, name: str, siblings: Container[str]) -> bool:
    """Return whether envbuild reads or wrote this file. `siblings` are all the folder's names."""
    if _OWN_NAME.fullmatch(name):
        return True
    # A recipe is known by its lock, and a published file by its report.
    stem, suffix = os.path.splitext(name)
    companion = f"{stem}.lock.json" if suffix in (".yaml", ".yml") else f"{name}.report.json"
    if companion in siblings and _is_lock_or_report(folder, companion):
        return True
    return _is_lock_or_report(folder, name) or _is_bundle(folder, name)


def _is_lock_or_report(folder: Path, name: str) -> bool:
    for ending, content in _CONTENT_BY_ENDING.items():
        if name.endswith(ending):
            return bool(content.search(_first_bytes(folder / name, 4096)))
    return False


def _is_bundle(folder: Path, name: str) -> bool:
    """Return whether the file is a bundle, a part of a split one, or the script that joins them."""
    part = _BUNDLE_PART.fullmatch(name)
    if not part:
        return False
    bundle = part[1]
    for first_part in (f"{bundle}.tar", f"{bundle}.tar.001"):
        header = _first_bytes(folder / first_part, tarfile.BLOCKSIZE)
        try:
            member = tarfile.TarInfo.frombuf(header, "utf-8", "replace")
        except tarfile.TarError:
            continue
        return member.mtime == _BUNDLE_TIME and member.name.startswith(f"{bundle}/")
    return False


def _first_bytes(file: Path, count: int) -> bytes:
    """Return the start of a file, or nothing if it is no regular file or cannot be read."""
    if not os.path.isfile(file):
        return b""
    try:
        with file.open("rb") as content:
            return content.read(count)
    except OSError:
        return b""
