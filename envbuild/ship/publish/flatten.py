"""Merge layers into one tar, as a container sees them, without unpacking a file."""

import copy
import io
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from envbuild.core.errors import EnvbuildError
from envbuild.core.files import CHUNK

_WHITEOUT = ".wh."
_OPAQUE = ".wh..wh..opq"


def _folder_header() -> tarfile.TarInfo:
    header = tarfile.TarInfo()
    header.type, header.mode = tarfile.DIRTYPE, 0o755
    return header


@dataclass(eq=False)
class _Node:
    """Hard links are one node under several names."""

    header: tarfile.TarInfo = field(default_factory=_folder_header)
    layer: tarfile.TarFile | None = None
    children: dict[str, "_Node"] = field(default_factory=dict)

    def folder(self, parts: Sequence[str]) -> "_Node":
        node = self
        for part in parts:
            if part not in node.children or not node.children[part].header.isdir():
                node.children[part] = _Node()
            node = node.children[part]
        return node

    def walk(self, prefix: str = "") -> Iterator[tuple[str, "_Node"]]:
        for name, child in sorted(self.children.items()):
            yield prefix + name, child
            yield from child.walk(f"{prefix}{name}/")


def small_layer(files: Mapping[str, tuple[int, str]], path: Path) -> Path:
    """A layer of text files, each given with its mode."""
    with tarfile.open(path, "w") as layer:
        for name, (mode, text) in files.items():
            header = tarfile.TarInfo(name)
            header.mode, header.size = mode, len(text.encode())
            layer.addfile(header, io.BytesIO(text.encode()))
    return path


@dataclass(frozen=True)
class FlattenedLayers:
    _root: _Node

    def newest_time(self) -> int:
        return max([0, *(int(node.header.mtime) for _, node in self._root.walk())])

    def write(self, out: IO[bytes]) -> None:
        _write(self._root, out)


@contextmanager
def flattened(layers: Sequence[Path]) -> Iterator[FlattenedLayers]:
    root = _Node()
    with ExitStack() as stack:
        for path in layers:
            try:
                _apply(stack.enter_context(tarfile.open(path, "r:")), root)
            except (tarfile.TarError, KeyError, ValueError) as error:
                cause = f"the layer {path} is damaged: {error}"
                raise EnvbuildError(cause, "Remove its folder, and run again.") from error
        yield FlattenedLayers(root)


def _parts(name: str) -> list[str]:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise ValueError(f"{name} leads outside the image")
    return parts


def _apply(layer: tarfile.TarFile, root: _Node) -> None:
    members = [
        (parts[:-1], parts[-1], header) for header in layer if (parts := _parts(header.name))
    ]
    # Whiteouts hide only what lower layers hold, wherever in the tar they stand.
    for parents, name, _ in members:
        if name == _OPAQUE:
            root.folder(parents).children.clear()
        elif name.startswith(_WHITEOUT):
            root.folder(parents).children.pop(name.removeprefix(_WHITEOUT), None)
    for parents, name, header in members:
        if name.startswith(_WHITEOUT):
            continue
        if header.isdir():
            root.folder([*parents, name]).header = header
        elif header.islnk():
            *folders, target = _parts(header.linkname)
            root.folder(parents).children[name] = root.folder(folders).children[target]
        else:
            root.folder(parents).children[name] = _Node(header, layer)


def _write(root: _Node, out: IO[bytes]) -> None:
    """Headers and data are written directly: tarfile's stream mode copies each byte many times."""
    first_names: dict[_Node, str] = {}
    for name, node in root.walk():
        header = copy.copy(node.header)
        header.name = name
        header.pax_headers = {k: v for k, v in header.pax_headers.items() if ".xattr." in k}
        if header.isreg():
            header.type = tarfile.REGTYPE
            if (first := first_names.setdefault(node, name)) != name:
                header.type, header.linkname, header.size = tarfile.LNKTYPE, first, 0
        out.write(header.tobuf(tarfile.PAX_FORMAT))
        if header.isreg() and node.layer and (content := node.layer.extractfile(node.header)):
            while chunk := content.read(CHUNK):
                out.write(chunk)
            out.write(bytes(-header.size % tarfile.BLOCKSIZE))
    out.write(bytes(2 * tarfile.BLOCKSIZE))
