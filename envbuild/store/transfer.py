"""Download one address into one file, and resume from the part that an earlier try left."""

import shutil
import threading
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

import requests
import urllib3

from envbuild.core.events import Progress, emit
from envbuild.store import http
from envbuild.store.downloads import Failure
from envbuild.store.settings import Transport

_BLOCK_BYTES = 1 << 16
_RANGE_NOT_SATISFIABLE = 416


def local_path(url: str) -> Path | None:
    """Return the path of a `file:` address, or None for any other."""
    parts = urlsplit(url)
    return Path(unquote(parts.path)) if parts.scheme == "file" else None


def _validator(response: requests.Response) -> str:
    """Return the header that identifies this version of the file. A weak ETag does not qualify."""
    etag = response.headers.get("ETag", "")
    return etag if etag.startswith('"') else response.headers.get("Last-Modified", "")


@dataclass(frozen=True)
class Transfer:
    """The download of one file into `partial`. Setting `stop` interrupts it."""

    name: str
    partial: Path
    size: int | None
    # With no hash to check the result by, a download resumes only from the same version of the
    # file. This holds the server's name for that version.
    validator_file: Path | None
    stop: threading.Event

    def complete(self, url: str, transport: Transport) -> Failure | None:
        """Download the rest of `partial`. On failure, return the reason."""
        if local := local_path(url):
            if not local.is_file():
                return Failure("no such file", is_not_found=True)
            shutil.copyfile(local, self.partial)
            return None
        try:
            http.retrying(lambda: self._attempt(url, transport), self._bytes_kept, self.stop.wait)
        except requests.RequestException as error:
            return Failure(http.describe(error), is_not_found=http.is_not_found(error))
        return None

    def _bytes_kept(self) -> int:
        return self.partial.stat().st_size if self.partial.exists() else 0

    def _attempt(self, url: str, transport: Transport) -> None:
        """Ask once for the missing bytes, or for the whole file if the server cannot resume."""
        if self.stop.is_set():
            raise KeyboardInterrupt
        kept = self._bytes_kept()
        if kept and self.size is not None and kept >= self.size:
            return
        resume_headers = self._resume_headers(kept)
        try:
            response = http.get(url, transport, Accept_Encoding="identity", **resume_headers)
        except requests.HTTPError as error:
            if not resume_headers or http.status_of(error) != _RANGE_NOT_SATISFIABLE:
                raise
            response = http.get(url, transport, Accept_Encoding="identity")
        with response:
            resumed = response.headers.get("Content-Range", "").startswith(f"bytes {kept}-")
            if resumed and resume_headers.get("If-Range") not in (None, _validator(response)):
                self.partial.unlink()
                raise requests.ConnectionError("the file changed during its download")
            if not resumed:
                # Empty it first, or a kill would pair the old bytes with the new version's name.
                self.partial.write_bytes(b"")
                if self.validator_file:
                    self.validator_file.write_text(_validator(response), "latin-1")
            self._receive(response)

    def _resume_headers(self, kept: int) -> dict[str, str]:
        """Return the headers that ask for the bytes after `kept`, or none if that is not safe."""
        if not kept:
            return {}
        headers = {"Range": f"bytes={kept}-"}
        if self.validator_file is None:
            return headers
        validator = self.validator_file.read_text("latin-1") if self.validator_file.exists() else ""
        if not validator:
            return {}
        return headers | {"If-Range": validator}

    def _receive(self, response: requests.Response) -> None:
        """Append a response's body to `partial`, and stop early if it is longer than expected."""
        done = self._bytes_kept()
        length = response.headers.get("Content-Length", "")
        total = self.size or (done + int(length) if length.isdecimal() else 0)
        try:
            with self.partial.open("ab") as file:
                # Undecoded, as some servers label a .tar.gz as gzip in transit.
                for block in response.raw.stream(_BLOCK_BYTES, decode_content=False):
                    if self.stop.is_set():
                        raise KeyboardInterrupt
                    done += file.write(block)
                    if self.size is not None and done > self.size:
                        return
                    if done < total:
                        emit(Progress(self.name, done, total))
        except urllib3.exceptions.HTTPError as error:
            raise requests.ConnectionError(error) from error
        finally:
            emit(Progress(self.name, total, total))
        if done < total and not length:
            raise requests.ConnectionError("the server closed the connection early")
