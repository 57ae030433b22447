"""Put an image's layers together in a folder of this machine."""

import os
import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from envbuild.core.files import remove_tree
from envbuild.core.tars import extract_tar
from envbuild.engine.image import Layer


def unpack_layers(layers: Sequence[Layer], folder: Path, *, may_link: bool = False) -> None:
    """Fill a folder. As in an image, a path gets the file of its highest layer.

    With `may_link` its files are the cache's own, so commands must see it only read-only.
    """
    folder.mkdir(parents=True, exist_ok=True)
    for layer in layers:
        if layer.is_unpacked:
            _put_on_top(str(layer.path), str(folder), may_link)
        else:
            with tarfile.open(layer.path) as archive, TemporaryDirectory(dir=folder.parent) as own:
                extract_tar(archive, Path(own), any_links=True)
                _put_on_top(own, str(folder), may_link=True)


def _put_on_top(source: str, target: str, may_link: bool) -> None:
    """Add one folder's content to another. Nothing is written through a link or into a file."""
    present = {entry.name: entry.is_dir(follow_symlinks=False) for entry in os.scandir(target)}
    for entry in list(os.scandir(source)):
        path = f"{target}/{entry.name}"
        is_folder, was_folder = entry.is_dir(follow_symlinks=False), present.get(entry.name)
        if was_folder and not is_folder:
            remove_tree(Path(path))
        elif was_folder is False:
            os.unlink(path)

        if is_folder:
            if not was_folder:
                os.mkdir(path)
            _put_on_top(entry.path, path, may_link)
        elif entry.is_symlink():
            os.symlink(os.readlink(entry), path)
        elif not (may_link and _linked(entry.path, path)):
            shutil.copy2(entry.path, path)


def _linked(source: str, target: str) -> bool:
    """Try a hard link. Some file systems have none, and Linux may forbid one to another's file."""
    try:
        os.link(source, target)
    except OSError:
        return False
    return True
