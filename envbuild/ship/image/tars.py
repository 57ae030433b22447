"""Write a layer's tar into the cache. The same files give the same bytes, anywhere, at any time."""

import hashlib
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from envbuild.build.install.tree import Content, Folder, Link, Node, stream_of
from envbuild.core.files import CHUNK
from envbuild.core.tars import TarMember, file_member, folder_member, symlink_member, tar_chunks
from envbuild.engine.image import Layer
from envbuild.store.cache import Cache

# Raise it whenever the same packages come to give other bytes.
FORMAT = 3
# The cache's folder for the layers that are kept as tars.
KIND = "layers"


def cached_layer(
    cache: Cache, key: str, name: str, packages: tuple[str, ...], make: Callable[[Path], object]
) -> Layer:
    """Return a layer from the cache. If it is missing, `make` must `write_layer` into a folder."""
    entry = cache.entry(KIND, key, make)
    tar = entry / "layer.tar"
    return Layer(name, tar, (entry / "sha256").read_text(), tar.stat().st_size, packages)


def reserve_layer(cache: Cache, layer: Layer) -> bool:
    """Keep a layer from being pruned while this run lasts, and return whether it is there."""
    entry = layer.path.parent
    return cache.reserve(entry.parent.name, entry.name)


def write_layer(nodes: Mapping[str, Node], entry: Path) -> None:
    """Write a tree's tar, the tar's hash and its files' fingerprints into a cache entry."""
    with (entry / "layer.tar").open("wb", buffering=CHUNK) as tar:
        describe_tar(tree_members(nodes), entry, tar.write)


def describe_tar(
    members: Iterable[TarMember], entry: Path, take_chunk: Callable[[bytes], object]
) -> None:
    """Make a tar, hand it to `take_chunk`, and write its hash and fingerprints into an entry."""
    digest = hashlib.sha256()
    fingerprints: dict[str, str] = {}
    for chunk in tar_chunks(_fingerprinted(members, fingerprints)):
        digest.update(chunk)
        take_chunk(chunk)
    (entry / "sha256").write_text(digest.hexdigest())
    (entry / "files.json").write_text(json.dumps(fingerprints))


def fingerprints_of(layer: Layer) -> dict[str, str]:
    """Return each path of a layer with a cheap sign of its content, to compare layers by."""
    return dict(json.loads(layer.path.with_name("files.json").read_bytes()))


def tree_members(nodes: Mapping[str, Node]) -> Iterator[TarMember]:
    """Yield a tree's tar members in sorted order."""
    all_nodes = _with_parent_folders(nodes)
    for name in sorted(all_nodes, key=lambda name: name.split("/")):
        match all_nodes[name]:
            case Folder(mode):
                yield folder_member(name, mode)
            case Link(target):
                yield symlink_member(name, target)
            case Content(data, executable):
                content = stream_of(data)
                mode = 0o755 if executable else 0o644
                yield file_member(name, content.size, content.blocks, mode=mode)


def _fingerprinted(
    members: Iterable[TarMember], fingerprints: dict[str, str]
) -> Iterator[TarMember]:
    """Pass members on, and fill `fingerprints` as they are written."""
    for member in members:
        header = member.header
        if header.isreg():
            yield TarMember(header, _read_and_fingerprint(member, fingerprints))
        else:
            fingerprints[header.name] = f"-> {header.linkname}" if header.issym() else "/"
            yield member


def _read_and_fingerprint(member: TarMember, fingerprints: dict[str, str]) -> Iterator[bytes]:
    """Yield a file's content, then record its size and the CRC of its first megabyte."""
    crc = 0
    bytes_read = 0
    for block in member.chunks:
        if bytes_read < CHUNK:
            crc = zlib.crc32(block[: CHUNK - bytes_read], crc)
        bytes_read += len(block)
        yield block
    fingerprints[member.header.name] = f"{member.header.size} {crc}"


def _with_parent_folders(nodes: Mapping[str, Node]) -> dict[str, Node]:
    """Add the folders that the nodes' paths imply."""
    folders = set()
    for folder in {name.rpartition("/")[0] for name in nodes}:
        folders.add(folder)
        folders.update(str(parent) for parent in PurePosixPath(folder).parents)
    implied: dict[str, Node] = {name: Folder() for name in folders - {"", "."}}
    return implied | dict(nodes)
