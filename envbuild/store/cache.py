"""Folders that are made once, under the hash of their inputs, and shared between runs.

KIND/KEY/        a finished entry, with its stamp; it appears by one rename
staging/RUN/     a run's scratch space; `.lease` lists the entries that it uses
partial/         interrupted downloads
logs/            the output of compiles and smoke tests
"""

import fcntl
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from envbuild.core.errors import InputError, Location
from envbuild.core.events import warn
from envbuild.core.files import locked, remove_tree, sha256_of
from envbuild.store import integrity
from envbuild.store.place import LINKED, LINKED_FROM, TREES, cache_root

LEASE = ".lease"
# Locked while a run starts, so that nobody takes its new staging folder for an abandoned one.
STARTING_LOCK = ".starting"
# Backup programs skip a folder that has this file.
TAG = "CACHEDIR.TAG"
_TAG_TEXT = "Signature: 8a477f597d28d172789f06886806bc55\n# envbuild's cache, format 1\n"


def is_running(staging: Path) -> bool:
    """Return whether the run that owns this staging folder is still alive.

    A run locks its lease file, and the system frees that lock however the run ends.
    """
    try:
        with (staging / LEASE).open("r+b") as lease:
            fcntl.flock(lease, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except OSError:
        return True
    return False


class Cache:
    """One run's view of the cache. Get it from `open_cache`; threads may share it."""

    def __init__(self, root: Path, staging: Path, lease: IO[str]) -> None:
        self.root = root
        self.staging = staging
        self._lease = lease
        self._writing_lease = threading.Lock()
        self._known_whole: set[Path] = set()
        # A tree has thousands of files, and a build asks for it many times.
        self._walked_trees: set[Path] = set()

    def folder(self, name: str) -> Path:
        """Return one of the cache's top folders, making it if need be."""
        path = self.root / name
        path.mkdir(exist_ok=True)
        return path

    @contextmanager
    def scratch(self, purpose: str) -> Iterator[Path]:
        """Yield a temporary folder on the cache's file system, so that a rename can publish it."""
        folder = Path(tempfile.mkdtemp(prefix=f"{purpose}-", dir=self.staging))
        folder.chmod(self.root.stat().st_mode & 0o7777)
        try:
            yield folder
        finally:
            remove_tree(folder)

    def has(self, kind: str, key: str) -> bool:
        """Return whether the entry is there, and whole. A run hashes each entry at most once."""
        folder = self.root / kind / key
        if folder in self._walked_trees and folder.exists():
            return True
        if not integrity.matches_stamp(folder):
            return False
        if integrity.holds_tree(folder):
            self._walked_trees.add(folder)
        if folder not in self._known_whole and integrity.is_hashed_at_use(folder):
            if not self.check(folder):
                return False
            self._known_whole.add(folder)
        return True

    def check(self, folder: Path) -> bool:
        """Read a whole entry, and return whether it is undamaged.

        An earlier release's entry that passes gets a checksum, which guards it from then on.
        """
        if integrity.is_damaged(folder):
            return False
        if not integrity.has_checksum(folder) and integrity.matches_stamp(folder):
            with suppress(OSError):  # it is another user's, or was pruned meanwhile
                self._restamp(folder)
        return True

    def _restamp(self, folder: Path) -> None:
        """Replace an entry's stamp in one step. That does not count as a use of the entry."""
        before = folder.stat()
        with self.scratch("stamp") as scratch:
            draft = scratch / integrity.STAMP
            draft.write_text(integrity.new_stamp(folder, folder))
            draft.replace(folder / integrity.STAMP)
        with suppress(PermissionError):  # only its owner may set a folder's times
            os.utime(folder, ns=(before.st_atime_ns, before.st_mtime_ns))

    def mark_used(self, kind: str, key: str) -> None:
        """Keep the entry from being pruned while this run lasts."""
        with self._writing_lease:
            print(f"{kind}/{key}", file=self._lease, flush=True)
        with self.holding(kind, key), suppress(OSError):  # missing, or another user's
            os.utime(self.root / kind / key)  # pruning goes by the last use

    def reserve(self, kind: str, key: str) -> bool:
        """Mark the entry as used, and return whether it is there."""
        self.mark_used(kind, key)
        return self.has(kind, key)

    def entry(self, kind: str, key: str, make: Callable[[Path], object]) -> Path:
        """Return the entry's folder. If it is missing or damaged, `make` fills an empty one."""
        folder = self.folder(kind) / key
        if self.reserve(kind, key):
            return folder
        with self.holding(kind, key):
            if folder.exists() and not self.has(kind, key):
                self._repair(folder)
            if not folder.exists():
                with self.scratch(kind) as draft:
                    make(draft)
                    (draft / integrity.STAMP).write_text(integrity.new_stamp(draft, folder))
                    draft.rename(folder)
                if integrity.holds_tree(folder):
                    self._walked_trees.add(folder)
        return folder

    def discard(self, kind: str, key: str) -> None:
        """Drop an entry that proved damaged, so that the next run makes it again."""
        with self.holding(kind, key):
            remove_tree(self.root / kind / key)
        if kind == TREES:  # the environments that link to its files have the same damage
            for sources in self.root.glob(f"{LINKED}/*/{LINKED_FROM}"):
                with suppress(FileNotFoundError):
                    if key in sources.read_text().split():
                        self.discard(LINKED, sources.parent.name)

    @contextmanager
    def holding(self, kind: str, key: str) -> Iterator[None]:
        """Lock one entry against other threads and runs."""
        with locked(self.folder("locks") / f"{kind}-{key}"):
            yield

    def _repair(self, folder: Path) -> None:
        """Remove an entry that does not match its stamp, unless its key proves it whole.

        A copied cache has new times, but a download can be checked against its key.
        """
        files = integrity.contents(folder)
        if len(files) == 1 and files[0].is_file() and sha256_of(files[0]) == folder.name:
            self._restamp(folder)
        else:
            warn(f"{folder} is damaged, so it is made again")
            remove_tree(folder)


def _claim(root: Path) -> None:
    """Mark a folder as envbuild's cache, or refuse it if it holds other things.

    envbuild deletes from its cache, so it never adopts someone's folder.
    """
    root.mkdir(parents=True, exist_ok=True)
    if not os.access(root, os.W_OK):
        raise InputError(
            "the cache's folder is read-only, and every build writes to its cache",
            "Set ENVBUILD_CACHE to a folder of your own. To use what another person has compiled, "
            "name their store in ENVBUILD_WHEEL_STORES, and their downloads with --files.",
            Location(str(root)),
        )
    names = {path.name for path in root.iterdir()} - {"lost+found"}
    if TAG in names:
        return
    is_untagged_cache = "staging" in names and "locks" in names
    if names and not is_untagged_cache:
        cause = "the cache's folder holds files that are not envbuild's"
        raise InputError(cause, "Set ENVBUILD_CACHE to a new or empty folder.", Location(str(root)))
    (root / TAG).write_text(_TAG_TEXT)


@contextmanager
def open_cache(root: Path | None = None) -> Iterator[Cache]:
    """Start a run, and clear the staging folders of runs that were killed."""
    root = root or cache_root()
    _claim(root)
    runs = root / "staging"
    runs.mkdir(exist_ok=True)
    with locked(root / STARTING_LOCK):
        abandoned = [run for run in runs.iterdir() if not is_running(run)]
        staging = Path(tempfile.mkdtemp(prefix="", dir=runs))
        staging.chmod(0o755)
        lease = (staging / LEASE).open("w")
        fcntl.flock(lease, fcntl.LOCK_EX)
    try:
        for run in abandoned:
            remove_tree(run)
        yield Cache(root, staging, lease)
    finally:
        lease.close()
        remove_tree(staging)
