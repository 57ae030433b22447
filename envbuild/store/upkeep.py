"""Show, prune and verify the cache, while other runs may be using it."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.files import locked
from envbuild.core.parallel import cores, run_all
from envbuild.store.cache import LEASE, Cache, is_running
from envbuild.store.integrity import STAMP, forget_checksum, is_damaged
from envbuild.store.place import BUILDS

# Written in place, by envbuild or by other tools, so no lease says which parts are in use.
_LOOSE = (BUILDS, "logs", "objects", "partial", "repodata", "uv")
_INSTALLED = "installed"
_DAY = 24 * 3600


@dataclass(frozen=True)
class CacheUsage:
    kind: str
    entries: int
    size: int


def _size(path: Path) -> int:
    total = 0 if path.is_dir() else path.lstat().st_size
    for parent, _, names in os.walk(path):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total


def _entries(cache: Cache) -> Iterator[Path]:
    yield from sorted(stamp.parent for stamp in cache.root.glob(f"*/*/{STAMP}"))
    yield from sorted(cache.root.glob(f"{_INSTALLED}/{'[0-9a-f]' * 64}"))


def _loose(cache: Cache) -> Iterator[Path]:
    return (path for kind in _LOOSE for path in sorted(cache.root.glob(f"{kind}/*")))


def _tally(sizes: dict[Path, int]) -> list[CacheUsage]:
    kinds: dict[str, list[int]] = {}
    for path, size in sizes.items():
        kinds.setdefault(path.parent.name, []).append(size)
    return [CacheUsage(kind, len(kinds[kind]), sum(kinds[kind])) for kind in sorted(kinds)]


def usage(cache: Cache) -> list[CacheUsage]:
    return _tally({path: _size(path) for path in (*_entries(cache), *_loose(cache))})


def _other_runs(cache: Cache) -> list[Path]:
    return [
        run for run in cache.staging.parent.iterdir() if run != cache.staging and is_running(run)
    ]


def _in_use(cache: Cache, entry: Path) -> bool:
    for run in _other_runs(cache):
        with suppress(FileNotFoundError):
            if f"{entry.parent.name}/{entry.name}\n" in (run / LEASE).read_text():
                return True
    return False


def prune(cache: Cache, days: float) -> list[CacheUsage]:
    """Remove what has not been used for `days`, except what a live run holds."""
    limit = time.time() - days * _DAY
    removed: dict[Path, int] = {}
    with cache.scratch("pruned") as bin_:

        def take(path: Path) -> None:
            with suppress(FileNotFoundError, PermissionError):
                if path.stat().st_mtime <= limit:
                    # One rename, so that nobody sees half an entry.
                    removed[path] = _size(path.rename(bin_ / str(len(removed))))

        for entry in list(_entries(cache)):
            if not _in_use(cache, entry):
                # A run writes its lease before it takes this lock, so the second look is final.
                with cache.holding(entry.parent.name, entry.name):
                    if not _in_use(cache, entry):
                        take(entry)
                    if entry in removed:
                        forget_checksum(entry)
        with locked(cache.root / ".starting"):
            for path in [] if _other_runs(cache) else list(_loose(cache)):
                take(path)
    return _tally(removed)


def verify(cache: Cache) -> list[Path]:
    """Hash the entries again, and drop the damaged ones, which the next build makes anew."""
    entries = [entry for entry in _entries(cache) if (entry / STAMP).exists()]
    verdicts = run_all(is_damaged, entries, cores())
    damaged = [entry for entry, bad in zip(entries, verdicts, strict=True) if bad]
    for entry in damaged:
        cache.discard(entry.parent.name, entry.name)
    return damaged
