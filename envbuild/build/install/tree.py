"""A tree of files that need not lie on disk: a mapping of paths to nodes."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.files import read_chunks


@dataclass(frozen=True)
class Folder:
    """This node is a folder."""

    mode: int = 0o755


@dataclass(frozen=True)
class Link:
    """This node is a symbolic link."""

    target: str


@dataclass(frozen=True)
class Stream:
    """These are bytes that are made while they are read. They can be read only once."""

    size: int
    blocks: Iterator[bytes]


@dataclass(frozen=True)
class Content:
    """This node is a regular file, whose bytes are in memory or on disk."""

    data: bytes | Path
    executable: bool = False


Node = Folder | Link | Content


def tree_of(root: Path, under: str) -> dict[str, Node]:
    """Return the nodes of a folder on disk, with names that start with the folder `under`."""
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


def stream_of(data: bytes | Path) -> Stream:
    """Return either kind of a file's data as a stream."""
    if isinstance(data, Path):
        return Stream(data.stat().st_size, read_chunks(data))
    return Stream(len(data), iter([data]))


def content_of(node: Content) -> bytes:
    """Read all of a file's bytes into memory."""
    return b"".join(stream_of(node.data).blocks)
