"""Keep files other than images in a registry, and attach them to an image."""

import json
from collections.abc import Sequence
from typing import Any

from envbuild.core.files import canonical_json
from envbuild.core.oci import INDEX, MANIFEST, Blob, OciImage
from envbuild.ship.publish.connection import Connection
from envbuild.ship.publish.registry import push, put_manifest
from envbuild.store.cache import Cache
from envbuild.store.http import read_at_most

_SBOM_TYPE = "application/vnd.cyclonedx+json"
_EMPTY_CONFIG = Blob.from_bytes("configuration", "application/vnd.oci.empty.v1+json", b"{}")
# The annotation by which `oras pull` names a file.
_TITLE = "org.opencontainers.image.title"
# The size that the distribution specification asks every registry to accept.
_LARGEST_MANIFEST = 4 << 20


def artifact(kind: str, files: Sequence[Blob], subject: Blob | None = None) -> OciImage:
    """Describe files as an OCI artifact. `subject` is the manifest of the image they are about."""
    document = {
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "artifactType": kind,
        "config": _EMPTY_CONFIG.descriptor,
        "layers": [{**file.descriptor, "annotations": {_TITLE: file.name}} for file in files],
    }
    if subject:
        document["subject"] = subject.descriptor
    manifest = Blob.from_bytes("manifest", MANIFEST, canonical_json(document))
    return OciImage("", manifest, _EMPTY_CONFIG, tuple(files))


def fetch_manifest(connection: Connection, tag: str) -> dict[str, Any] | None:
    """Return a tag's manifest or index: None if there is none, and empty if it is malformed."""
    content = connection.fetch(
        f"manifests/{tag}",
        lambda response: read_at_most(response, _LARGEST_MANIFEST),
        accept=f"{MANIFEST}, {INDEX}",
    )
    if content is None:
        return None
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def attach_sbom(sbom: bytes, image: Blob, connection: Connection, cache: Cache) -> str:
    """Attach an SBOM to the image that has this manifest, and return the SBOM's own tag.

    cosign finds it by that tag. ORAS and Trivy find it among the image's referrers.
    """
    referrers_tag = image.digest.replace(":", "-")
    tag = f"{referrers_tag}.sbom"
    attached = artifact(_SBOM_TYPE, [Blob.from_bytes("sbom.cdx.json", _SBOM_TYPE, sbom)], image)
    push(attached, connection, cache, tag)
    if connection.fetch(f"referrers/{image.digest}", lambda _: True, accept=INDEX):
        return tag

    # This registry keeps no list of referrers, so the specification has clients keep one.
    referrers = (fetch_manifest(connection, referrers_tag) or {}).get("manifests") or []
    entry = {**attached.manifest.descriptor, "artifactType": _SBOM_TYPE}
    if entry not in referrers:
        document = {"schemaVersion": 2, "mediaType": INDEX, "manifests": [*referrers, entry]}
        index = Blob.from_bytes("referrers", INDEX, canonical_json(document))
        connection.with_retries(lambda: put_manifest(index, connection, referrers_tag))
    return tag
