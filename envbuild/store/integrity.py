"""Detect a damaged cache entry: quickly by its files' sizes and times, or fully by its checksum.

Both are in the entry's stamp, a file of JSON that is written before the entry appears.
"""

import filecmp
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from envbuild.core.files import key_of, sha256_of
from envbuild.core.trees import content_sha256, walk_tree
from envbuild.store.place import LINKED, LINKED_FROM, TREE_ROOT, TREES

STAMP = ".entry.json"
# The cache's folder in which an earlier release kept the checksums. It is only read.
OLD_CHECKSUMS = "checksums"
_STAMP_FORMAT = 1
# Hashing more than this at each use would slow a build that has nothing to do.
_LARGEST_HASHED_AT_USE = 1 << 30


def contents(entry: Path) -> list[Path]:
    """Return what an entry holds at its top, without the stamp."""
    return sorted(path for path in entry.iterdir() if path.name != STAMP)


def new_stamp(folder: Path, entry: Path) -> str:
    """Return the stamp for the files in `folder`, which is `entry` or will be renamed to it."""
    stamp: dict[str, object] = {"format": _STAMP_FORMAT, "files": _fingerprints(folder, entry)}
    with suppress(PermissionError):  # an entry may hold a file that nobody may read
        stamp["checksum"] = _checksum(folder, _stated_hashes(folder, entry))
    return json.dumps(stamp)


def _read_stamp(entry: Path) -> dict[str, Any]:
    """Return an entry's stamp, or nothing if it is missing or damaged."""
    try:
        stamp = json.loads((entry / STAMP).read_bytes())
    except (OSError, ValueError):
        return {}
    return stamp if isinstance(stamp, dict) and stamp.get("format") == _STAMP_FORMAT else {}


def matches_stamp(entry: Path) -> bool:
    """Return whether an entry's files have the sizes and times with which they were made."""
    try:
        return bool(_read_stamp(entry).get("files") == _fingerprints(entry, entry))
    except OSError:
        return False


def has_checksum(entry: Path) -> bool:
    """Return whether an entry's stamp holds a checksum. Those of earlier releases do not."""
    return "checksum" in _read_stamp(entry)


def holds_tree(entry: Path) -> bool:
    """Return whether an entry holds files as an image has them, all with the time zero."""
    return entry.parent.name in (TREES, LINKED)


def _fingerprints(folder: Path, entry: Path) -> dict[str, list[int]]:
    """Return each file's size and time, and each subfolder's total size and number of files."""
    fingerprints = {}
    for path in contents(folder):
        if holds_tree(entry) and path.name == TREE_ROOT:
            fingerprints[path.name] = _tree_fingerprint(path)
        elif path.is_dir():
            sizes = [os.lstat(file).st_size for file in _walk_files(path)]
            fingerprints[path.name] = [sum(sizes), len(sizes)]
        else:
            status = path.stat()
            fingerprints[path.name] = [status.st_size, status.st_mtime_ns]
    return fingerprints


def _tree_fingerprint(root: Path) -> list[int]:
    """Return a checksum of a tree's names, sizes, times and links. Any write changes a time."""
    described = []
    for name, file in walk_tree(root):
        if file.is_file(follow_symlinks=False):
            status = file.stat()
            described.append(
                f"{name} {status.st_size} {status.st_mtime_ns} {status.st_mode & 0o100}"
            )
        else:
            described.append(f"{name} {os.readlink(file) if file.is_symlink() else '/'}")
    return [zlib.crc32(os.fsencode("\0".join(described))), len(described)]


def _walk_files(folder: Path) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        for name in names:
            yield os.path.join(parent, name)


def _stated_hashes(folder: Path, entry: Path) -> dict[Path, str]:
    """Return the hashes that an entry states by its key, in a file's name, or in a file `sha256`.

    Its files are in `folder`. Those that have a stated hash need no part in the checksum.
    """
    files, kind = contents(folder), entry.parent.name
    if kind == "files":
        return dict.fromkeys(files, entry.name)
    if kind == "blobs":
        return {file: file.stem for file in files}
    if kind == LINKED:  # its files are compared with those of its trees
        return {folder / TREE_ROOT: ""}
    if kind in ("layers", "repacked", TREES):
        sha256 = (folder / "sha256").read_bytes().decode(errors="replace")
        if kind == TREES:
            return {folder / TREE_ROOT: sha256}
        return {file: sha256 for file in files if file.suffix in (".tar", ".conda")}
    return {}


def _checksum(folder: Path, stated: dict[Path, str]) -> str:
    """Return one hash of the names and contents of all files that have no stated hash."""
    files: list[Path] = []
    for path in contents(folder):
        if path in stated:
            continue
        if path.is_dir() and not path.is_symlink():
            files += sorted(Path(file) for file in _walk_files(path))
        else:
            files.append(path)
    parts = []
    for file in files:
        content = os.readlink(file) if file.is_symlink() else sha256_of(file)
        parts.append((str(file.relative_to(folder)), content))
    return key_of(*parts)


def _old_checksum(entry: Path) -> str | None:
    """Return the checksum that an earlier release kept outside the entry, if it is this entry's."""
    record = entry.parents[1] / OLD_CHECKSUMS / f"{entry.parent.name}-{entry.name}"
    with suppress(FileNotFoundError, PermissionError):
        stamp_hash, _, checksum = record.read_text(errors="replace").partition(" ")
        if stamp_hash == sha256_of(entry / STAMP):
            return checksum
    return None


def _looks_whole(file: Path) -> bool:
    """Judge a file by itself: a wheel has checksums of its own, and damaged JSON rarely parses."""
    try:
        if file.suffix == ".whl":
            with zipfile.ZipFile(file) as wheel:
                return wheel.testzip() is None
        if file.suffix == ".json":
            json.loads(file.read_bytes())
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError):
        return False
    return True


def _differs_from_its_trees(entry: Path) -> bool:
    """Return whether a linked environment has a file that is neither a tree's nor equal to it."""
    originals: dict[str, os.DirEntry[str]] = {}
    for key in (entry / LINKED_FROM).read_text().split():
        originals.update(walk_tree(entry.parents[1] / TREES / key / TREE_ROOT))
    for name, file in walk_tree(entry / TREE_ROOT):
        if not file.is_file(follow_symlinks=False):
            continue
        original = originals.get(name)
        if original is None:
            return True
        if not (os.path.samefile(file, original) or filecmp.cmp(file, original, shallow=False)):
            return True
    return False


def is_damaged(entry: Path) -> bool:
    """Read the whole entry, and return whether it differs from what was made."""
    try:
        if entry.parent.name == LINKED and _differs_from_its_trees(entry):
            return True
        stated = _stated_hashes(entry, entry)
        if any(sha256 and content_sha256(file) != sha256 for file, sha256 in stated.items()):
            return True
        checksum = _read_stamp(entry).get("checksum") or _old_checksum(entry)
        if checksum:
            return checksum != _checksum(entry, stated)
        return not all(_looks_whole(file) for file in contents(entry) if file not in stated)
    except PermissionError:
        return False
    except OSError:
        return entry.exists()  # or else it was pruned meanwhile


def is_hashed_at_use(entry: Path) -> bool:
    """Return whether an entry is cheap enough to read whole each time that a run uses it.

    Folders are slow to read, and the files that have a stated hash are large.
    """
    try:
        files = contents(entry)
        if _stated_hashes(entry, entry) or not all(file.is_file() for file in files):
            return False
        return sum(file.stat().st_size for file in files) <= _LARGEST_HASHED_AT_USE
    except OSError:
        return True
