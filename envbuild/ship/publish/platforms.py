"""Keep the images of several platforms under one tag, as an OCI index."""

import json
import re
from typing import Any

from envbuild.core.errors import EnvbuildError
from envbuild.core.files import canonical_json
from envbuild.core.oci import INDEX, MANIFEST, Blob, OciImage
from envbuild.core.platform import Platform
from envbuild.ship.publish.connection import Connection
from envbuild.ship.publish.registry import push, put_manifest
from envbuild.store.cache import Cache
from envbuild.store.http import read_at_most

# Docker's own names for a manifest and an index. A registry hides what a client does not accept.
_DOCKER_MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"
_DOCKER_INDEX = "application/vnd.docker.distribution.manifest.list.v2+json"
_ACCEPTED = ", ".join((MANIFEST, INDEX, _DOCKER_MANIFEST, _DOCKER_INDEX))
_LARGEST_DOCUMENT = 4 << 20
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")


def push_joined(
    image: OciImage, platform: Platform, connection: Connection, cache: Cache
) -> tuple[Blob, int]:
    """Push an image beside the tag's others. Return the new index and the bytes sent."""
    sent = push(image, connection, cache, image.manifest.digest)
    # The tag is read after the long upload, so that a push which finished meanwhile is kept.
    own = {"architecture": platform.architecture, "os": "linux"}
    entries = [{**image.manifest.descriptor, "platform": own}]
    for entry in _images_under_tag(connection):
        if entry["platform"]["architecture"] != platform.architecture:
            entries.append(entry)
    entries.sort(key=lambda entry: str(entry["platform"]["architecture"]))
    document = {"schemaVersion": 2, "mediaType": INDEX, "manifests": entries}
    index = Blob.from_bytes("index", INDEX, canonical_json(document))
    tag = connection.reference.tag
    return index, sent + connection.with_retries(lambda: put_manifest(index, connection, tag))


def _images_under_tag(connection: Connection) -> list[dict[str, Any]]:
    """Return an entry of an index for each image that the tag has now."""
    content = _fetch(connection, f"manifests/{connection.reference.tag}")
    if content is None:
        return []
    try:
        document = json.loads(content)
        entries = document.get("manifests")
        if entries is None:
            entries = [_entry_for(content, document, connection)]
        if all(entry["platform"]["architecture"] for entry in entries):
            return list(entries)
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    cause = f"{connection.reference} holds something that names no platform, so it cannot be joined"
    raise EnvbuildError(cause, "Choose another tag, or replace this one by dropping --join.")


def _entry_for(content: bytes, manifest: Any, connection: Connection) -> dict[str, Any]:
    """Describe a single image. Only its configuration says which platform it is for."""
    digest = manifest["config"]["digest"]
    if not _DIGEST.fullmatch(digest):
        raise ValueError(digest)
    config = json.loads(_fetch(connection, f"blobs/{digest}") or b"")
    blob = Blob.from_bytes("manifest", manifest.get("mediaType", MANIFEST), content)
    return {**blob.descriptor, "platform": {key: config[key] for key in ("architecture", "os")}}


def _fetch(connection: Connection, path: str) -> bytes | None:
    return connection.fetch(
        path, lambda response: read_at_most(response, _LARGEST_DOCUMENT), accept=_ACCEPTED
    )
