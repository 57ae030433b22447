"""Keep a layer in the cache as unpacked files, which an environment can link to.

Its tar is never stored. It is read from the files whenever Docker or a registry wants it.
"""

import os
import shutil
import stat
import tarfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from envbuild.build.install.tree import Content, Folder, Link, Node, stream_of
from envbuild.core.tars import extract_tar
from envbuild.core.trees import folder_members, walk_tree
from envbuild.engine.image import Layer
from envbuild.engine.sandbox import PREFIX
from envbuild.ship.image import tars
from envbuild.store.cache import Cache
from envbuild.store.place import TREE_ROOT, TREES


def cached_tree(
    cache: Cache, key: str, name: str, packages: tuple[str, ...], fill: Callable[[Path], object]
) -> Layer:
    """Return a layer from the cache. If it is missing, `fill` must put its files into a folder."""

    def make(entry: Path) -> None:
        root = entry / TREE_ROOT
        root.mkdir()
        if cache.reserve(tars.KIND, key):  # an earlier release kept this layer as a tar
            with tarfile.open(cache.root / tars.KIND / key / "layer.tar") as archive:
                extract_tar(archive, root, any_links=True)
        else:
            fill(root)
        _settle(root, entry.stat().st_mode)
        _describe(root, entry)

    entry = cache.entry(TREES, key, make)
    sha256, size = (entry / "sha256").read_text(), int((entry / "size").read_text())
    return Layer(name, entry / TREE_ROOT, sha256, size, packages)


def write_nodes(nodes: Mapping[str, Node], root: Path) -> None:
    """Write nodes into a folder. A file is always a copy, since its source may be edited."""
    for name, node in nodes.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        match node:
            case Folder():
                path.mkdir(exist_ok=True)
            case Link(target):
                path.symlink_to(target)
            case Content(data, executable):
                with path.open("xb") as file:
                    file.writelines(stream_of(data).blocks)
                if executable:
                    path.chmod(0o755)


def _settle(root: Path, cache_mode: int) -> None:
    """Give each file the time that it has in an image, for which its bytecode was written.

    Its mode follows the cache's, so that those who share the cache can link to it.
    """
    for _, entry in walk_tree(root):
        if not entry.is_file(follow_symlinks=False):
            continue
        status = entry.stat()
        mode = cache_mode & (0o775 if status.st_mode & stat.S_IXUSR else 0o664)
        if stat.S_IMODE(status.st_mode) != mode:
            with suppress(PermissionError):  # a large file may be another user's
                os.chmod(entry, mode)
        if status.st_mtime_ns:
            os.utime(entry, (0, 0))


def _describe(root: Path, entry: Path) -> None:
    """Write down what the cache keeps beside a tar, and the size that this one would have."""
    sizes: list[int] = []
    tars.describe_tar(folder_members(root), entry, lambda chunk: sizes.append(len(chunk)))
    (entry / "size").write_text(str(sum(sizes)))
    for script in root.glob(f"{PREFIX[1:]}/etc/conda/activate.d/*.sh"):
        shutil.copyfile(script, entry / script.name)
