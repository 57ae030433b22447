"""Open an image's layers, which are uncompressed tars or folders on this machine."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from envbuild.binaries.archives import list_tar, reading
from envbuild.binaries.file_range import FileRange
from envbuild.binaries.folder import list_unpacked_layer
from envbuild.binaries.listing import FileListing
from envbuild.binaries.stored import stored_listing
from envbuild.engine.sandbox import PREFIX
from envbuild.store.cache import Cache
from envbuild.verify.audit.environment import AuditedEnvironment, installed_at
from envbuild.verify.audit.tree import FileTree


def stacked(listings: Iterable[FileListing]) -> FileTree:
    """Return the file system that these layers make, given the lowest first."""
    tree = FileTree()
    for listing in listings:
        tree.place(listing)
    return tree


def open_layers(
    cache: Cache, layers: Sequence[tuple[str, Path]], has_base: bool
) -> AuditedEnvironment:
    """Open the environment at PREFIX. Each layer is its sha256 and its path, lowest first."""
    listings = []
    for sha256, path in layers:
        listings.append(stored_listing(cache, sha256, partial(_list_layer, path, cache.staging)))
    return installed_at(stacked(listings), PREFIX, has_system=has_base)


def _list_layer(path: Path, scratch: Path) -> FileListing:
    if path.is_dir():
        return list_unpacked_layer(path)
    with reading(str(path)), path.open("rb") as file:
        return list_tar(FileRange.of(file), scratch)
