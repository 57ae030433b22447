"""Tell whether a conda channel's index has changed, without parsing it."""

import hashlib
from collections.abc import Iterable

import requests

from envbuild.core.files import key_of, sha256_of
from envbuild.core.secrets import without_login
from envbuild.store import http
from envbuild.store.settings import Transport
from envbuild.store.transfer import local_path

_SHARDS = "repodata_shards.msgpack.zst"
_BLOCK_BYTES = 1 << 20


def _file_state(url: str, transport: Transport) -> str | None:
    """Return a file's strong ETag, or else the hash of its bytes. Return None if it is absent."""
    if path := local_path(url):
        return sha256_of(path) if path.is_file() else None
    try:
        response = http.get(url, transport)
    except requests.HTTPError as error:
        if http.is_not_found(error):
            return None
        raise
    with response:
        etag = response.headers.get("ETag", "")
        if etag.startswith('"'):
            return etag
        digest = hashlib.sha256()
        for block in response.iter_content(_BLOCK_BYTES):
            digest.update(block)
        return digest.hexdigest()


def channel_state(channel: str, subdirs: Iterable[str], transport: Transport) -> str | None:
    """Return a hash that changes whenever the channel's index does, or None if that is unknown.

    A failure is left for the solver to report. It may also have a login that envbuild lacks.
    """
    states = []
    try:
        for subdir in subdirs:
            folder = f"{channel}/{subdir}"
            whole = _file_state(f"{folder}/repodata.json.zst", transport)
            whole = whole or _file_state(f"{folder}/repodata.json", transport)
            if not whole:
                return None
            # A solver may read the sharded index instead, which is published at its own time.
            states.append((subdir, whole, _file_state(f"{folder}/{_SHARDS}", transport)))
    except (requests.RequestException, OSError):
        return None
    return key_of(without_login(channel), states)
