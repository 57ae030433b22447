"""Write a layer's tar so that the same files give the same bytes, for anyone at any time."""

import hashlib
import json
import tarfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from envbuild.build.install.tree import Content, Folder, Link, Node, stream_of
from envbuild.core.files import CHUNK
from envbuild.engine.image import Layer
from envbuild.store.cache import Cache

# Raise it whenever the same packages come to give other bytes.
FORMAT = 3
KIND = "layers"


def _with_parents(nodes: Mapping[str, Node]) -> dict[str, Node]:
    folders = {name.rpartition("/")[0] for name in nodes}
    parents = {str(p) for name in folders for p in (name, *PurePosixPath(name).parents)}
    return {name: Folder() for name in parents - {"", "."}} | dict(nodes)


def _header(name: str, node: Node, size: int) -> bytes:
    member = tarfile.TarInfo(name)
    match node:
        case Folder(mode):
            member.type, member.mode = tarfile.DIRTYPE, mode
        case Link(target):
            member.type, member.mode, member.linkname = tarfile.SYMTYPE, 0o777, target
        case Content(_, executable):
            member.size, member.mode = size, 0o755 if executable else 0o644
    return member.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")


def blocks(nodes: Mapping[str, Node], marks: dict[str, str]) -> Iterator[bytes]:
    """The tar's bytes. `marks` gets a cheap sign of each file's content, to compare layers by."""
    for name, node in sorted(_with_parents(nodes).items(), key=lambda item: item[0].split("/")):
        if not isinstance(node, Content):
            marks[name] = f"-> {node.target}" if isinstance(node, Link) else "/"
            yield _header(name, node, 0)
            continue
        content, crc, done = stream_of(node.data), 0, 0
        yield _header(name, node, content.size)
        for block in content.blocks:
            crc = zlib.crc32(block[: max(0, CHUNK - done)], crc)
            done += len(block)
            yield block
        marks[name] = f"{content.size} {crc}"
        yield bytes(-content.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def write_layer(nodes: Mapping[str, Node], entry: Path) -> None:
    digest, marks = hashlib.sha256(), dict[str, str]()
    with (entry / "layer.tar").open("wb", buffering=CHUNK) as tar:
        for block in blocks(nodes, marks):
            digest.update(block)
            tar.write(block)
    (entry / "sha256").write_text(digest.hexdigest())
    (entry / "files.json").write_text(json.dumps(marks))


def cached_layer(
    cache: Cache, key: str, name: str, packages: tuple[str, ...], make: Callable[[Path], object]
) -> Layer:
    """`make` calls `write_layer` on the folder that it is given."""
    entry = cache.entry(KIND, key, make)
    tar = entry / "layer.tar"
    return Layer(name, tar, (entry / "sha256").read_text(), tar.stat().st_size, packages)


def marks_of(layer: Layer) -> dict[str, str]:
    return dict(json.loads(layer.path.with_name("files.json").read_bytes()))
