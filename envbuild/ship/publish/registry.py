"""Push an image by the OCI distribution protocol, sending only what the registry lacks."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urljoin

import requests

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import Progress, emit
from envbuild.core.files import human_size
from envbuild.core.oci import Blob, OciImage
from envbuild.core.parallel import run_all
from envbuild.ship.publish.connection import Connection, TransientError
from envbuild.ship.publish.destination import Reference
from envbuild.ship.publish.oci import blob_chunks
from envbuild.store.cache import Cache

LARGEST_LAYER = 5_000_000_000
_UPLOADS_AT_ONCE = 4
_OCTET_STREAM = {"Content-Type": "application/octet-stream"}
# A HEAD request only saves an upload, so a refused one ends nothing. ECR answers 403 to a role
# that may push but not pull, and Harbor 412 for a tag that one of its policies blocks.
_ANY_STATUS = range(600)


@contextmanager
def open_registry(reference: Reference, *, to_push: bool = True) -> Iterator[Connection]:
    """Yield a connection to a registry, after checking that it answers, and will take a push."""
    with requests.Session() as session:
        connection = Connection(reference, session, pushes=to_push)
        connection.check_reachable()
        if to_push:
            connection.with_retries(lambda: _check_push_right(connection))
        yield connection


def _check_push_right(connection: Connection) -> None:
    """Check that the login may push, by opening an upload and cancelling it.

    Getting a token proves nothing: a token service silently grants less than was asked for.
    """
    opened = connection.request("POST", connection.url("blobs/uploads/"), (202,))
    # Cancelling may take a right that pushing does not. A registry drops an idle upload in time.
    with suppress(TransientError, EnvbuildError):
        connection.request_and_ignore("DELETE", _upload_url(opened))


def push(image: OciImage, connection: Connection, cache: Cache, tag: str = "") -> int:
    """Push an image under `tag`, or else the connection's. Return the number of bytes sent.

    The tag moves last, so a push that fails leaves it as it was.
    """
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
    tag = tag or connection.reference.tag
    return sent + connection.with_retries(lambda: put_manifest(image.manifest, connection, tag))


class _Upload:
    """This uploads one blob. It also serves as the request's body, with a length and chunks."""

    def __init__(self, blob: Blob, connection: Connection, cache: Cache) -> None:
        self._blob = blob
        self._connection = connection
        self._cache = cache
        # The bytes sent, over all attempts.
        self.sent = 0

    def attempt(self) -> None:
        """Upload the blob unless the registry has it.

        The three requests are those that Docker sends, which every registry therefore takes.
        """
        connection = self._connection
        digest = self._blob.digest
        blob_url = connection.url(f"blobs/{digest}")
        present = connection.request("HEAD", blob_url, _ANY_STATUS, allow_redirects=False)
        # A redirect to the blob's storage says as much as following it would.
        if present.status_code in (200, 302, 307):
            return
        opened = connection.request("POST", connection.url("blobs/uploads/"), (202,))
        filled = connection.request(
            "PATCH", _upload_url(opened), (201, 202, 204, 404), data=self, headers=_OCTET_STREAM
        )
        connection.request(
            "PUT", _upload_url(filled), (201, 204), params={"digest": digest}, headers=_OCTET_STREAM
        )

    def __len__(self) -> int:
        return self._blob.size

    def __iter__(self) -> Iterator[bytes]:
        blob = self._blob
        done = 0
        try:
            for chunk in blob_chunks(blob, self._cache):
                if self._connection.stop.is_set():
                    raise TransientError("the push was stopped")
                emit(Progress(blob.name, done, blob.size))
                yield chunk
                done += len(chunk)
                self.sent += len(chunk)
        finally:
            emit(Progress(blob.name, blob.size, blob.size))


def _upload_url(response: requests.Response) -> str:
    """Return where the registry wants the next request of an upload."""
    if response.status_code == 404 or "Location" not in response.headers:
        raise TransientError("the registry lost track of an upload")
    return urljoin(response.url, response.headers["Location"])


def put_manifest(manifest: Blob, connection: Connection, tag: str) -> int:
    """Point the tag at this manifest, and return the number of bytes sent."""
    url = connection.url(f"manifests/{tag}")
    # A registry with immutable tags refuses even the same manifest a second time.
    current = connection.request("HEAD", url, _ANY_STATUS, headers={"Accept": manifest.media_type})
    current_digest = current.headers.get("Docker-Content-Digest")
    if current.status_code == 200 and current_digest == manifest.digest:
        return 0
    headers = {"Content-Type": manifest.media_type}
    stored = connection.request("PUT", url, (200, 201), data=manifest.content, headers=headers)
    if stored.headers.get("Docker-Content-Digest", manifest.digest) != manifest.digest:
        cause = f"{connection.reference.host} stored another manifest than {manifest.digest}"
        raise EnvbuildError(cause, "Check for a proxy that rewrites images.")
    return manifest.size
