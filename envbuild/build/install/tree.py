"""A tree of files that need not lie on disk."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.files import CHUNK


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
