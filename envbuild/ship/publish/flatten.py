"""Merge layers into one tar, as a container sees them, without unpacking a file."""

import copy
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from envbuild.core.errors import EnvbuildError
from envbuild.core.files import CHUNK
from envbuild.core.oci import parse_whiteout
from envbuild.core.tars import TarMember, folder_member, tar_chunks


@dataclass(eq=False)
class _MergedEntry:
    """A file, link or folder of the merged tree. Hard links share one entry."""

    header: tarfile.TarInfo = field(default_factory=lambda: folder_member("").header)
    # The layer that holds a file's content.
    layer: tarfile.TarFile | None = None
    children: dict[str, "_MergedEntry"] = field(default_factory=dict)

    def folder(self, parts: Sequence[str]) -> "_MergedEntry":
        """Return the folder at this path, and create it in place of anything else that is there."""
        entry = self
        for part in parts:
            if part not in entry.children or not entry.children[part].header.isdir():
                entry.children[part] = _MergedEntry()
            entry = entry.children[part]
        return entry

    def walk(self, prefix: str = "") -> Iterator[tuple[str, "_MergedEntry"]]:
        """Yield each entry below this one with its path: sorted, a folder before its content."""
        for name, child in sorted(self.children.items()):
            yield prefix + name, child
            yield from child.walk(f"{prefix}{name}/")

    def chunks(self) -> Iterator[bytes]:
        """Yield a file's content from its layer."""
        assert self.layer is not None
        content = self.layer.extractfile(self.header)
        assert content is not None
        while chunk := content.read(CHUNK):
            yield chunk


@dataclass(frozen=True)
class FlattenedLayers:
    """The tree of files that a stack of layers gives."""

    _root: _MergedEntry

    def newest_time(self) -> int:
        """Return the latest modification time in the tree, or 0 if that is later."""
        times = [int(entry.header.mtime) for _, entry in self._root.walk()]
        return max([0, *times])

    def write(self, out: IO[bytes]) -> None:
        """Write the tree as one tar."""
        out.writelines(tar_chunks(self._members(), pax=True))

    def _members(self) -> Iterator[TarMember]:
        """Yield the tar's members. A file with several names has its content under the first."""
        first_names: dict[_MergedEntry, str] = {}
        for name, entry in self._root.walk():
            header = copy.copy(entry.header)
            header.name = name
            # Keep only extended attributes: the other fields would bring back the old name.
            header.pax_headers = {
                key: value for key, value in header.pax_headers.items() if ".xattr." in key
            }
            if not header.isreg():
                yield TarMember(header)
            elif entry in first_names:
                header.type = tarfile.LNKTYPE
                header.linkname = first_names[entry]
                header.size = 0
                yield TarMember(header)
            else:
                first_names[entry] = name
                header.type = tarfile.REGTYPE  # a sparse file is written out in full
                yield TarMember(header, entry.chunks())


@contextmanager
def flattened(layers: Sequence[Path]) -> Iterator[FlattenedLayers]:
    """Yield the merged tree of these uncompressed layers, lowest first. They stay open for it."""
    root = _MergedEntry()
    with ExitStack() as stack:
        for path in layers:
            try:
                _apply_layer(stack.enter_context(tarfile.open(path, "r:")), root)
            except (tarfile.TarError, KeyError, ValueError) as error:
                cause = f"the layer {path} is damaged: {error}"
                raise EnvbuildError(cause, "Remove its folder, and run again.") from error
        yield FlattenedLayers(root)


def _apply_layer(layer: tarfile.TarFile, root: _MergedEntry) -> None:
    """Change the tree as a container runtime does when it puts a layer on top."""
    # Whiteouts go first. They hide only what lower layers hold, wherever in the tar they stand.
    additions = []
    for header in layer:
        parts = _split_path(header.name)
        if not parts:
            continue
        whiteout = parse_whiteout("/".join(parts))
        if whiteout is None:
            additions.append((parts, header))
        elif whiteout.name:
            root.folder(parts[:-1]).children.pop(whiteout.name, None)
        else:
            root.folder(parts[:-1]).children.clear()

    for parts, header in additions:
        *parents, name = parts
        if header.isdir():
            root.folder(parts).header = header
        elif header.islnk():
            *target_parents, target_name = _split_path(header.linkname)
            root.folder(parents).children[name] = root.folder(target_parents).children[target_name]
        else:
            root.folder(parents).children[name] = _MergedEntry(header, layer)


def _split_path(name: str) -> list[str]:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise ValueError(f"{name} leads outside the image")
    return parts
