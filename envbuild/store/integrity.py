"""Detect a damaged cache entry: quickly by its stamp, or thoroughly by its checksum.

The checksum lies outside the entry. envbuild 0.1.0 may share the cache, and would take an entry
with one more file, or a stamp with one more field, for a damaged one.
"""

import json
import os
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from envbuild.core.files import key_of, sha256_of, write_whole

STAMP = ".entry.json"
# Hashing more than this at each use would slow a build that has nothing to do.
_LARGEST_HASHED_AT_USE = 1 << 30


def contents(entry: Path) -> list[Path]:
    return sorted(path for path in entry.iterdir() if path.name != STAMP)


def _files_under(path: Path) -> list[Path]:
    if path.is_symlink() or not path.is_dir():
        return [path]
    return sorted(Path(parent, name) for parent, _, names in os.walk(path) for name in names)


def _mark(path: Path) -> list[int]:
    if not path.is_dir():
        status = path.stat()
        return [status.st_size, status.st_mtime_ns]
    files = [os.path.join(parent, name) for parent, _, names in os.walk(path) for name in names]
    return [sum(os.lstat(file).st_size for file in files), len(files)]


def _stamp(entry: Path) -> dict[str, object]:
    return {"format": 1, "files": {path.name: _mark(path) for path in contents(entry)}}


def write_stamp(entry: Path) -> None:
    (entry / STAMP).write_text(json.dumps(_stamp(entry)))


def matches_stamp(entry: Path) -> bool:
    """Whether its files have the sizes and times with which they were made."""
    try:
        return bool(json.loads((entry / STAMP).read_bytes()) == _stamp(entry))
    except (OSError, ValueError):
        return False


def _stated_hashes(entry: Path) -> dict[Path, str]:
    """The hashes that an entry gives by its key, in a file's name, or in a file `sha256`."""
    files, kind = contents(entry), entry.parent.name
    if kind == "files":
        return dict.fromkeys(files, entry.name)
    if kind == "blobs":
        return {file: file.stem for file in files}
    if kind in ("layers", "repacked"):
        stated = (entry / "sha256").read_bytes().decode(errors="replace")
        return {file: stated for file in files if file.suffix in (".tar", ".conda")}
    return {}


def _checksum(entry: Path) -> str:
    """One hash of all the entry's files that have no stated hash."""
    stated = _stated_hashes(entry)
    files = (file for path in contents(entry) if path not in stated for file in _files_under(path))
    return key_of(*((str(file.relative_to(entry)), _content_of(file)) for file in files))


def _content_of(file: Path) -> str:
    return os.readlink(file) if file.is_symlink() else sha256_of(file)


def _checksum_file(entry: Path) -> Path:
    return entry.parents[1] / "checksums" / f"{entry.parent.name}-{entry.name}"


def record_checksum(entry: Path) -> None:
    """The record holds the stamp's hash too, so it is void if 0.1.0 makes the entry again."""
    if entry.parent.name != "files":
        with suppress(PermissionError):  # a shared cache's folder may be another user's
            write_whole(_checksum_file(entry), f"{sha256_of(entry / STAMP)} {_checksum(entry)}")


def forget_checksum(entry: Path) -> None:
    with suppress(FileNotFoundError, PermissionError):
        _checksum_file(entry).unlink()


def _recorded_checksum(entry: Path) -> str | None:
    with suppress(FileNotFoundError, PermissionError):
        stamp, _, checksum = _checksum_file(entry).read_text(errors="replace").partition(" ")
        if stamp == sha256_of(entry / STAMP):
            return checksum
    return None


def _is_readable(file: Path) -> bool:
    """A wheel has checksums of its own, and damaged JSON rarely parses."""
    try:
        if file.suffix == ".whl":
            with zipfile.ZipFile(file) as wheel:
                return wheel.testzip() is None
        if file.suffix == ".json":
            json.loads(file.read_bytes())
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError):
        return False
    return True


def is_damaged(entry: Path) -> bool:
    """Read the whole entry. If it has no checksum and looks undamaged, record one."""
    try:
        stated = _stated_hashes(entry)
        if any(sha256_of(file) != sha256 for file, sha256 in stated.items()):
            return True
        if recorded := _recorded_checksum(entry):
            return recorded != _checksum(entry)
        if not all(_is_readable(file) for file in contents(entry) if file not in stated):
            return True
        if matches_stamp(entry):
            record_checksum(entry)
    except PermissionError:
        return False
    except OSError:
        return entry.exists()  # or else it was pruned meanwhile
    return False


def is_hashed_at_use(entry: Path) -> bool:
    """False for folders, which are slow to read, and for large files with a stated hash."""
    try:
        files = contents(entry)
        return (
            not _stated_hashes(entry)
            and all(file.is_file() for file in files)
            and sum(file.stat().st_size for file in files) <= _LARGEST_HASHED_AT_USE
        )
    except OSError:
        return True
