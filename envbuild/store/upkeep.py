"""Show, prune and verify the cache, while other runs may be using it."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.files import locked
from envbuild.core.parallel import cores, run_all
from envbuild.store.cache import LEASE, STARTING_LOCK, Cache, is_running
from envbuild.store.integrity import OLD_CHECKSUMS, STAMP
from envbuild.store.place import BUILDS, LARGE_FILES, LINKED

# Written in place, by envbuild or by other tools, so no lease says which parts are in use.
_LOOSE_KINDS = (BUILDS, OLD_CHECKSUMS, "logs", "objects", "partial", "repodata", "uv")
_INSTALLED = "installed"
_SECONDS_PER_DAY = 24 * 3600


@dataclass(frozen=True)
class CacheUsage:
    """This is how much of the cache one kind of entry takes."""

    kind: str
    entries: int
    size: int


def _size_of(path: Path, counted: set[int]) -> int:
    """Add up the sizes of the files whose inodes are not yet in `counted`, and add those."""
    files = [] if path.is_dir() else [str(path)]
    for parent, _, names in os.walk(path):
        files += [os.path.join(parent, name) for name in names]
    total = 0
    for file in files:
        with suppress(FileNotFoundError):
            status = os.lstat(file)
            if status.st_ino not in counted:
                total += status.st_size
            if status.st_nlink > 1:
                counted.add(status.st_ino)
    return total


def _entries(cache: Cache) -> Iterator[Path]:
    """Yield the finished entries, and the installed environments, which have no stamp."""
    stamped = sorted(stamp.parent for stamp in cache.root.glob(f"*/*/{STAMP}"))
    # Last, so that the files which they link to count where those were made.
    yield from sorted(stamped, key=lambda entry: entry.parent.name == LINKED)
    yield from sorted(cache.root.glob(f"{_INSTALLED}/{'[0-9a-f]' * 64}"))


def _loose_items(cache: Cache) -> Iterator[Path]:
    for kind in _LOOSE_KINDS:
        yield from sorted(cache.root.glob(f"{kind}/*"))


def _large_files(cache: Cache) -> list[Path]:
    return sorted(cache.root.glob(f"{LARGE_FILES}/*"))


def _usage_by_kind(sizes: dict[Path, int]) -> list[CacheUsage]:
    by_kind: dict[str, list[int]] = {}
    for path, size in sizes.items():
        by_kind.setdefault(path.parent.name, []).append(size)
    return [CacheUsage(kind, len(by_kind[kind]), sum(by_kind[kind])) for kind in sorted(by_kind)]


def usage(cache: Cache) -> list[CacheUsage]:
    """Return the number and size of the entries of each kind."""
    counted: set[int] = set()
    paths = (*_entries(cache), *_loose_items(cache), *_large_files(cache))
    return _usage_by_kind({path: _size_of(path, counted) for path in paths})


def _other_runs(cache: Cache) -> list[Path]:
    """Return the staging folders of the other live runs."""
    runs = cache.staging.parent.iterdir()
    return [run for run in runs if run != cache.staging and is_running(run)]


def _is_in_use(cache: Cache, entry: Path) -> bool:
    """Return whether another live run has this entry in its lease."""
    for run in _other_runs(cache):
        with suppress(FileNotFoundError):
            if f"{entry.parent.name}/{entry.name}\n" in (run / LEASE).read_text():
                return True
    return False


def prune(cache: Cache, days: float) -> list[CacheUsage]:
    """Remove what has not been used for `days`, except what a live run holds."""
    cutoff = time.time() - days * _SECONDS_PER_DAY
    removed: dict[Path, int] = {}
    counted: set[int] = set()
    with cache.scratch("pruned") as trash:

        def remove_if_old(path: Path) -> None:
            with suppress(FileNotFoundError, PermissionError):
                if path.stat().st_mtime <= cutoff:
                    # One rename, so that nobody sees half an entry.
                    removed[path] = _size_of(path.rename(trash / str(len(removed))), counted)

        for entry in list(_entries(cache)):
            if _is_in_use(cache, entry):
                continue
            # A run writes its lease before it takes this lock, so the second look is final.
            with cache.holding(entry.parent.name, entry.name):
                if not _is_in_use(cache, entry):
                    remove_if_old(entry)
        with locked(cache.root / STARTING_LOCK):
            if not _other_runs(cache):
                for path in list(_loose_items(cache)):
                    remove_if_old(path)
    for file in _large_files(cache):
        with suppress(FileNotFoundError, PermissionError):
            if file.stat().st_nlink == 1:  # no layer has it any more
                removed[file] = _size_of(file, counted)
                file.unlink()
    return _usage_by_kind(removed)


def verify(cache: Cache) -> list[Path]:
    """Hash the entries again, and drop the damaged ones, which the next build makes anew."""
    entries = [entry for entry in _entries(cache) if (entry / STAMP).exists()]
    are_whole = run_all(cache.check, entries, cores())
    damaged = [entry for entry, is_whole in zip(entries, are_whole, strict=True) if not is_whole]
    for entry in damaged:
        cache.discard(entry.parent.name, entry.name)
    return damaged
