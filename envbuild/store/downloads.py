"""Bring files into the cache under their sha256: in parallel, verified, retried and resumed."""

import re
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.files import key_of, link_or_copy, sha256_of
from envbuild.core.parallel import run_all
from envbuild.store import integrity
from envbuild.store.cache import Cache
from envbuild.store.settings import Transport

KIND = "files"
PARALLEL = 6
_FIX = "Check the network and your mirror settings, then run again: finished files are kept."

Address = tuple[str, Transport]


@dataclass(frozen=True)
class Download:
    """A file whose hash is known, and the way to find it."""

    file: str
    size: int
    sha256: str
    # Called only when the file must be fetched, as finding an address may take a request.
    addresses: Callable[[], Iterable[Address]]
    fix: str = _FIX
    # False for a file on this machine, which --offline allows.
    needs_network: bool = True


@dataclass(frozen=True)
class Failure:
    """This says why one address did not give a file."""

    reason: str
    # The server answered that it has no such file, so the network is not at fault.
    is_not_found: bool = False

    def __str__(self) -> str:
        return self.reason


class NotFound(EnvbuildError):
    """This error means that no address gave a pinned file, and a server said it has none."""

    def __init__(
        self, cause: str, fix: str, where: Location | None = None, *, sha256: str = ""
    ) -> None:
        super().__init__(cause, fix, where)
        self.sha256 = sha256


class NotDownloaded(EnvbuildError):
    """This error means that an address did not give its file."""


class Downloader:
    """This looks for files in `folders` first, and then on the network unless it is `offline`."""

    def __init__(
        self, cache: Cache, *, offline: bool = False, folders: Sequence[Path] = ()
    ) -> None:
        self.cache = cache
        self.offline = offline
        self.folders = folders
        # The repositories to ask in place of others, by the others' addresses.
        self.git_mirrors: dict[str, str] = {}
        self._stop = threading.Event()
        # The hashes that this run learned by downloading a file.
        self._hash_by_url: dict[str, str] = {}

    @cached_property
    def _local_files(self) -> dict[str, list[Path]]:
        """Map the name of everything under `folders` to its paths."""
        by_name: dict[str, list[Path]] = {}
        for folder in self.folders:
            for path in folder.rglob("*"):
                by_name.setdefault(path.name, []).append(path)
        return by_name

    def has(self, sha256: str) -> bool:
        """Return whether the cache holds the file with this hash."""
        return self.cache.has(KIND, sha256)

    def fetch_all(self, files: Iterable[Download]) -> dict[str, Path]:
        """Fetch files in parallel, and return each one's path by its sha256.

        The largest start first, so that all finish at about the same time.
        """
        by_sha256 = {file.sha256: file for file in files}
        largest_first = sorted(by_sha256.values(), key=lambda file: -file.size)
        self._stop.clear()
        # If all are cached, threads would only slow the look-ups down.
        workers = 1 if all(self.has(file.sha256) for file in largest_first) else PARALLEL
        paths = run_all(self.fetch, largest_first, workers, on_failure=self._stop.set)
        return {file.sha256: path for file, path in zip(largest_first, paths, strict=True)}

    def fetch(self, download: Download) -> Path:
        """Return a file's path in the cache, after getting it if it is not there."""
        return self._cached_file(
            download.sha256, download.file, lambda target: self._obtain(download, target)
        )

    def fetch_unpinned(
        self, url: str, transport: Transport, file: str, stated: str | None = None
    ) -> tuple[Path, str]:
        """Download a file whose index states no size or no hash. Return its path and sha256."""
        sha256 = stated or self._hash_by_url.get(url)
        if stated and not re.fullmatch(r"[0-9a-f]{64}", stated):  # it names a folder of the cache
            raise EnvbuildError(f"the index states a malformed sha256 for {file}", _FIX)
        if not sha256:
            sha256 = self._hash_by_url[url] = self._fetch_unknown(url, transport, file)

        def obtain(target: Path) -> None:
            failure = self._transfer((url, transport), sha256, None, target, "its index's")
            if failure:
                raise NotDownloaded(f"{url} could not be downloaded: {failure}", _FIX)

        return self._cached_file(sha256, file, obtain), sha256

    def _fetch_unknown(self, url: str, transport: Transport, file: str) -> str:
        """Download a file whose hash nobody states into the cache, and return that hash."""
        from envbuild.store.transfer import Transfer  # a cached build never loads requests

        key = key_of(url)
        partial = self.cache.folder("partial") / key
        validator = partial.with_suffix(".validator")
        with self.cache.holding("partial", key):
            transfer = Transfer(file, partial, None, validator, self._stop)
            if failure := transfer.complete(url, transport):
                raise NotDownloaded(f"{url} could not be downloaded: {failure}", _FIX)
            sha256 = sha256_of(partial)
            self._cached_file(sha256, file, partial.rename)
            partial.unlink(missing_ok=True)
            validator.unlink(missing_ok=True)
        return sha256

    def _cached_file(self, sha256: str, file: str, write: Callable[[Path], object]) -> Path:
        """Return a path named `file` that has these bytes. If none are cached, call `write`."""
        folder = self.cache.entry(KIND, sha256, lambda draft: write(draft / file))
        if (folder / file).exists():
            return folder / file
        # The same bytes came earlier under another name.
        renamed = self.cache.staging / sha256 / file
        renamed.parent.mkdir(exist_ok=True)
        link_or_copy(integrity.contents(folder)[0], renamed)
        return renamed

    def _obtain(self, download: Download, target: Path) -> None:
        """Put a file at `target`, from a local folder or from the first address that has it."""
        for path in self._local_files.get(download.file, ()):
            if path.is_file():
                link_or_copy(path, target)
                if sha256_of(target) == download.sha256:
                    return
        if self.offline and download.needs_network:
            cause = f"{download.file} is not in the cache, and --offline forbids downloading it"
            fix = (
                "Run `envbuild download` where there is a network, or name a folder that holds a "
                "whole copy with --files DIR."
            )
            raise EnvbuildError(cause, fix)

        reasons, is_not_found = "", False
        for url, transport in download.addresses():
            address = (url, transport)
            failure = self._transfer(address, download.sha256, download.size, target, "the lock's")
            if not failure:
                return
            reasons += f"\n  {url}: {failure}"
            is_not_found |= failure.is_not_found
        if not reasons:
            reasons = " no index offers it" if download.needs_network else " it is gone"
        cause = f"{download.file} could not be downloaded:{reasons}"
        if is_not_found:
            raise NotFound(cause, download.fix, sha256=download.sha256)
        raise EnvbuildError(cause, download.fix)

    def _transfer(
        self, address: Address, sha256: str, size: int | None, target: Path, whose_hash: str
    ) -> Failure | None:
        """Download the file with this hash to `target`. On failure, return the reason."""
        from envbuild.store.transfer import Transfer  # a cached build never loads requests

        partial = self.cache.folder("partial") / sha256
        transfer = Transfer(target.name, partial, size, None, self._stop)
        # Wrong bytes get a second try, as the part kept from before may be at fault.
        for _ in range(2):
            if failure := transfer.complete(*address):
                return failure
            if sha256_of(partial) == sha256:
                partial.rename(target)
                return None
            partial.unlink()
        return Failure(f"it sent other bytes than {whose_hash} sha256")
