"""Write a layer's tar into the cache. The same files give the same bytes, anywhere, at any time."""

import hashlib
import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from envbuild.build.install.tree import Content, Folder, Link, Node, Stream, stream_of
from envbuild.core.files import CHUNK
from envbuild.core.tars import TarMember, file_member, folder_member, symlink_member, tar_chunks
from envbuild.engine.image import Layer
from envbuild.store.cache import Cache

# Raise it whenever the same packages come to give other bytes.
FORMAT = 3
# The cache's folder for layers.
KIND = "layers"


def cached_layer(
    cache: Cache, key: str, name: str, packages: tuple[str, ...], make: Callable[[Path], object]
) -> Layer:
    """Return a layer from the cache. If it is missing, `make` must `write_layer` into a folder."""
    entry = cache.entry(KIND, key, make)
    tar = entry / "layer.tar"
    return Layer(name, tar, (entry / "sha256").read_text(), tar.stat().st_size, packages)


def write_layer(nodes: Mapping[str, Node], entry: Path) -> None:
    """Write a tree's tar, the tar's hash and its files' fingerprints into a cache entry."""
    digest = hashlib.sha256()
    fingerprints: dict[str, str] = {}
    with (entry / "layer.tar").open("wb", buffering=CHUNK) as tar:
        for chunk in tar_chunks(tree_members(nodes, fingerprints)):
            digest.update(chunk)
            tar.write(chunk)
    (entry / "sha256").write_text(digest.hexdigest())
    (entry / "files.json").write_text(json.dumps(fingerprints))


def fingerprints_of(layer: Layer) -> dict[str, str]:
    """Return each path of a layer with a cheap sign of its content, to compare layers by."""
    return dict(json.loads(layer.path.with_name("files.json").read_bytes()))


def tree_members(nodes: Mapping[str, Node], fingerprints: dict[str, str]) -> Iterator[TarMember]:
    """Yield a tree's tar members in sorted order, and fill `fingerprints` as they are written."""
    all_nodes = _with_parent_folders(nodes)
    for name in sorted(all_nodes, key=lambda name: name.split("/")):
        match all_nodes[name]:
            case Folder(mode):
                fingerprints[name] = "/"
                yield folder_member(name, mode)
            case Link(target):
                fingerprints[name] = f"-> {target}"
                yield symlink_member(name, target)
            case Content(data, executable):
                content = stream_of(data)
                chunks = _read_and_fingerprint(name, content, fingerprints)
                yield file_member(name, content.size, chunks, mode=0o755 if executable else 0o644)


def _read_and_fingerprint(
    name: str, content: Stream, fingerprints: dict[str, str]
) -> Iterator[bytes]:
    """Yield a file's content, then record its size and the CRC of its first megabyte."""
    crc = 0
    bytes_read = 0
    for block in content.blocks:
        if bytes_read < CHUNK:
            crc = zlib.crc32(block[: CHUNK - bytes_read], crc)
        bytes_read += len(block)
        yield block
    fingerprints[name] = f"{content.size} {crc}"


def _with_parent_folders(nodes: Mapping[str, Node]) -> dict[str, Node]:
    """Add the folders that the nodes' paths imply."""
    folders = set()
    for folder in {name.rpartition("/")[0] for name in nodes}:
        folders.add(folder)
        folders.update(str(parent) for parent in PurePosixPath(folder).parents)
    implied: dict[str, Node] = {name: Folder() for name in folders - {"", "."}}
    return implied | dict(nodes)
