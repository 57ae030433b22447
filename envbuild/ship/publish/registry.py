"""Push an image by the OCI distribution protocol, sending only what the registry lacks."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urljoin

import requests

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import Progress, emit
from envbuild.core.files import human_size
from envbuild.core.parallel import run_all
from envbuild.ship.publish.connection import Connection, TransientError
from envbuild.ship.publish.destination import Reference
from envbuild.ship.publish.oci import MANIFEST, Blob, OciImage
from envbuild.store.cache import Cache

LARGEST_LAYER = 5_000_000_000
_UPLOADS_AT_ONCE = 4
_BYTES = {"Content-Type": "application/octet-stream"}
# A HEAD request only saves an upload, so a refused one ends nothing. ECR answers 403 to a role
# that may push but not pull, and Harbor 412 for a tag that one of its policies blocks.
_ANY_STATUS = range(600)


@contextmanager
def open_registry(reference: Reference) -> Iterator[Connection]:
    with requests.Session() as session:
        connection = Connection(reference, session)
        connection.greet()
        connection.with_retries(lambda: _check_push_right(connection))
        yield connection


def _check_push_right(connection: Connection) -> None:
    """Open an upload and cancel it: a token service grants less than was asked without a word."""
    opened = connection.ask("POST", connection.url("blobs/uploads/"), (202,))
    # Cancelling may take a right that pushing does not. A registry drops an idle upload in time.
    with suppress(TransientError, EnvbuildError):
        connection.tell("DELETE", _next(opened))


def push(image: OciImage, connection: Connection, cache: Cache) -> int:
    """Give the bytes sent. The tag moves last, so a push that fails leaves it as it was."""
    for layer in image.layers:
        if layer.size > LARGEST_LAYER:
            raise EnvbuildError(
                f"the layer {layer.name} is {human_size(layer.size)} when compressed, "
                f"and envbuild pushes none above {human_size(LARGEST_LAYER)}",
                "Move its data out of the image, or publish to a .tar, .sif or .sqsh file.",
            )

    def send(blob: Blob) -> int:
        upload = _Upload(blob, connection, cache)
        connection.with_retries(upload.attempt)
        return upload.sent

    largest_first = sorted(image.blobs, key=lambda blob: -blob.size)
    sent = sum(run_all(send, largest_first, _UPLOADS_AT_ONCE, connection.stop.set))
    return sent + connection.with_retries(lambda: _tag(image.manifest, connection))


class _Upload:
    """One blob on its way, and the body of the request that carries it."""

    def __init__(self, blob: Blob, connection: Connection, cache: Cache) -> None:
        self._blob = blob
        self._connection = connection
        self._cache = cache
        # Over all attempts.
        self.sent = 0

    def attempt(self) -> None:
        """Open, stream and close an upload as Docker does, which every registry therefore takes."""
        ask, url, digest = self._connection.ask, self._connection.url, self._blob.digest
        # A redirect to the blob's storage says as much as following it would.
        present = ask("HEAD", url(f"blobs/{digest}"), _ANY_STATUS, allow_redirects=False)
        if present.status_code in (200, 302, 307):
            return
        opened = ask("POST", url("blobs/uploads/"), (202,))
        filled = ask("PATCH", _next(opened), (201, 202, 204, 404), data=self, headers=_BYTES)
        ask("PUT", _next(filled), (201, 204), params={"digest": digest}, headers=_BYTES)

    def __len__(self) -> int:
        return self._blob.size

    def __iter__(self) -> Iterator[bytes]:
        name, size, done = self._blob.name, self._blob.size, 0
        try:
            for chunk in self._blob.chunks(self._cache):
                if self._connection.stop.is_set():
                    raise TransientError("the push was stopped")
                emit(Progress(name, done, size))
                yield chunk
                done += len(chunk)
                self.sent += len(chunk)
        finally:
            emit(Progress(name, size, size))


def _next(answer: requests.Response) -> str:
    if answer.status_code == 404 or "Location" not in answer.headers:
        raise TransientError("the registry lost track of an upload")
    return urljoin(answer.url, answer.headers["Location"])


def _tag(manifest: Blob, connection: Connection) -> int:
    url = connection.url(f"manifests/{connection.reference.tag}")
    # A registry with immutable tags refuses even the same manifest a second time.
    current = connection.ask("HEAD", url, _ANY_STATUS, headers={"Accept": MANIFEST})
    if (
        current.status_code == 200
        and current.headers.get("Docker-Content-Digest") == manifest.digest
    ):
        return 0
    headers = {"Content-Type": MANIFEST}
    stored = connection.ask("PUT", url, (200, 201), data=manifest.content, headers=headers)
    if stored.headers.get("Docker-Content-Digest", manifest.digest) != manifest.digest:
        cause = f"{connection.reference.host} stored another manifest than {manifest.digest}"
        raise EnvbuildError(cause, "Check for a proxy that rewrites images.")
    return manifest.size
