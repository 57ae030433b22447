"""An image's layers, as uncompressed tars on this machine."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from envbuild.binaries.archives import list_tar, reading
from envbuild.binaries.file_range import FileRange
from envbuild.binaries.listing import FileListing
from envbuild.binaries.stored import stored_listing
from envbuild.store.cache import Cache
from envbuild.verify.audit.environment import AuditedEnvironment, installed_at
from envbuild.verify.audit.tree import FileTree

PREFIX = "/opt/env"


def stacked(listings: Iterable[FileListing]) -> FileTree:
    tree = FileTree()
    for listing in listings:
        tree.place(listing)
    return tree


def open_layers(
    cache: Cache, layers: Sequence[tuple[str, Path]], has_base: bool
) -> AuditedEnvironment:
    def listing_of(sha256: str, path: Path) -> FileListing:
        def read() -> FileListing:
            with reading(str(path)), path.open("rb") as file:
                return list_tar(FileRange.of(file), cache.staging)

        return stored_listing(cache, sha256, read)

    tree = stacked(listing_of(sha256, path) for sha256, path in layers)
    return installed_at(tree, PREFIX, has_system=has_base)
