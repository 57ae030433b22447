"""Write a layer's tar so that the same files give the same bytes, for anyone at any time."""

import hashlib
import json
import os
import stat
import tarfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from envbuild.core.files import CHUNK
from envbuild.image.model import Layer
from envbuild.store.cache import Cache

# Raise it whenever the same packages come to give other bytes.
FORMAT = 2
KIND = "layers"


@dataclass(frozen=True)
class Folder:
    mode: int = 0o755


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class Stream:
    """Bytes that are made while they are read, once."""

    size: int
    blocks: Iterator[bytes]


@dataclass(frozen=True)
class Content:
    data: bytes | Path | Stream
    executable: bool = False


Node = Folder | Link | Content


def tree_of(root: Path, under: str) -> dict[str, Node]:
    """The nodes of a folder on disk, named as they will be in the image."""
    nodes: dict[str, Node] = {}
    for entry in os.scandir(root):
        name = f"{under}/{entry.name}"
        if entry.is_symlink():
            nodes[name] = Link(os.readlink(entry))
        elif entry.is_dir():
            nodes[name] = Folder()
            nodes |= tree_of(Path(entry), name)
        else:
            nodes[name] = Content(Path(entry), bool(entry.stat().st_mode & stat.S_IXUSR))
    return nodes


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


def _read(path: Path) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        while block := file.read(CHUNK):
            yield block


def stream_of(data: bytes | Path | Stream) -> Stream:
    if isinstance(data, Path):
        return Stream(data.stat().st_size, _read(data))
    return Stream(len(data), iter([data])) if isinstance(data, bytes) else data


def content_of(node: Content) -> bytes:
    return b"".join(stream_of(node.data).blocks)


def _blocks(nodes: Mapping[str, Node], marks: dict[str, str]) -> Iterator[bytes]:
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
        for block in _blocks(nodes, marks):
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
