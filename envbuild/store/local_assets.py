"""List and hash the assets that lie on this machine's disk."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from envbuild.core.files import key_of, sha256_of, write_whole
from envbuild.store.cache import Cache
from envbuild.store.place import BUILDS


def _walk(folder: Path, place: str, above: frozenset[Path]) -> Iterator[tuple[str, Path]]:
    """Yield each file's place and path, through links. `above` holds the folders on the way."""
    real_folder = folder.resolve()
    if real_folder in above:  # a link back to a parent
        return
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk(entry, f"{place}/{entry.name}", above | {real_folder})
        elif entry.is_file():
            yield f"{place}/{entry.name}", entry


def files_at(path: Path, place: str) -> dict[str, Path]:
    """Return a file, or a folder's files that are not hidden, by their places among the assets."""
    if path.is_dir():
        return dict(_walk(path, place, frozenset()))
    return {place: path} if path.is_file() else {}


def remembered_sha256(path: Path, cache: Cache) -> str:
    """Return a file's hash, from the cache if the file is unchanged.

    This spares each `make` from reading gigabytes. It is safe, because every write moves a file's
    change time.
    """
    status = path.stat()
    fingerprint = key_of(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    memo = cache.folder(BUILDS) / key_of("asset", os.path.realpath(path))
    with suppress(OSError, ValueError):
        known_fingerprint, sha256 = memo.read_text().split()
        if known_fingerprint == fingerprint and len(sha256) == len(fingerprint):
            return sha256
    sha256 = sha256_of(path)
    with suppress(PermissionError):  # a shared cache's folder may be another user's
        write_whole(memo, f"{fingerprint} {sha256}")
    return sha256
