"""A wheel store in a repository of an OCI registry.

Each wheel is one artifact with the tag `wheel-KEY`. It holds the statement and the signature
itself, because many registries cannot list what refers to a manifest.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.files import CHUNK
from envbuild.core.oci import Blob
from envbuild.ship.publish.artifacts import artifact, fetch_manifest
from envbuild.ship.publish.connection import Connection
from envbuild.ship.publish.registry import push
from envbuild.ship.wheel_stores.protocol import EntryUnreadable, receive
from envbuild.ship.wheel_stores.statement import (
    LARGEST_DOCUMENT,
    SIGNATURE,
    STATEMENT,
    Signed,
    WheelStatement,
)
from envbuild.store.cache import Cache
from envbuild.store.http import read_at_most

_ARTIFACT_TYPE = "application/vnd.envbuild.wheel.v1"
_STATEMENT_TYPE = "application/vnd.envbuild.wheel.statement.v1+json"
_SIGNATURE_TYPE = "application/vnd.envbuild.wheel.signature.v1"
_WHEEL_TYPE = "application/zip"
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")


@dataclass(frozen=True)
class RegistryStore:
    """A store behind an open connection to a registry."""

    connection: Connection
    cache: Cache

    def statement(self, key: str) -> Signed | None:
        manifest = fetch_manifest(self.connection, _tag_of(key))
        if manifest is None:
            return None
        try:
            digests = {layer["mediaType"]: layer["digest"] for layer in manifest["layers"]}
            text, signature = digests[_STATEMENT_TYPE], digests[_SIGNATURE_TYPE]
            is_well_formed = _DIGEST.fullmatch(text) and _DIGEST.fullmatch(signature)
        except (LookupError, TypeError):
            is_well_formed = None
        if not is_well_formed:
            raise EntryUnreadable(f"the tag {_tag_of(key)} is not that of a signed wheel")
        return Signed(self._document(text), self._document(signature))

    def download(self, statement: WheelStatement, target: Path) -> None:
        # Asked for by the signed hash, whatever the manifest says.
        self.connection.fetch(
            f"blobs/sha256:{statement.sha256}",
            lambda response: receive(response.iter_content(CHUNK), statement, target),
        )

    def put(self, statement: WheelStatement, signed: Signed, wheel: Path) -> bool:
        files = [
            Blob.from_bytes(STATEMENT, _STATEMENT_TYPE, signed.text),
            Blob.from_bytes(SIGNATURE, _SIGNATURE_TYPE, signed.signature),
            Blob(statement.file, _WHEEL_TYPE, f"sha256:{statement.sha256}", statement.size, wheel),
        ]
        tag = _tag_of(statement.key)
        return push(artifact(_ARTIFACT_TYPE, files), self.connection, self.cache, tag) > 0

    def _document(self, digest: str) -> bytes:
        """Return the start of a blob, or nothing if the registry has no such blob."""
        path = f"blobs/{digest}"
        return self.connection.fetch(path, lambda got: read_at_most(got, LARGEST_DOCUMENT)) or b""


def _tag_of(key: str) -> str:
    return f"wheel-{key}"
