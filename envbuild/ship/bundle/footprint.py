"""How much disk a package takes once installed, so that install.sh can refuse in time."""

import json
import math
import zipfile
from collections.abc import Iterable
from pathlib import Path

from conda_package_streaming.package_streaming import stream_conda_info

from envbuild.core.files import key_of
from envbuild.lock.model import File
from envbuild.store.cache import Cache

BLOCK = 4096
# For conda packages so old that they list no sizes.
USUAL_EXPANSION = 4


def footprint(cache: Cache, file: File, path: Path) -> int:
    """Return about how many bytes a wheel or a conda package takes once it is installed."""

    def make(folder: Path) -> None:
        files = _wheel_files(path) if file.file.endswith(".whl") else _conda_files(path)
        (folder / "bytes").write_text(str(_size_on_disk(files)))

    entry = cache.entry("footprints", key_of(file.sha256, BLOCK), make)
    return int((entry / "bytes").read_text())


def _size_on_disk(files: Iterable[tuple[str, int]]) -> int:
    """Add up files of these names and sizes, with their folders and bytecode, in whole blocks."""
    sizes = dict(files)
    for name, size in list(sizes.items()):
        folder, _, base = name.rpartition("/")
        sizes.setdefault(folder, BLOCK)
        if base.endswith(".py"):  # its bytecode is about as large
            sizes[f"{name}c"] = size
    return sum(math.ceil(size / BLOCK) * BLOCK for size in sizes.values())


def _wheel_files(path: Path) -> list[tuple[str, int]]:
    with zipfile.ZipFile(path) as wheel:
        return [(entry.filename, entry.file_size) for entry in wheel.infolist()]


def _conda_files(path: Path) -> list[tuple[str, int]]:
    """Return the name and size of each file in a conda package, from its own list of them."""
    with path.open("rb") as file:
        for archive, member in stream_conda_info(path, file):
            if member.name == "info/paths.json" and member.isfile():
                return [
                    (entry["_path"], entry.get("size_in_bytes") or 0)
                    for entry in json.load(archive.extractfile(member))["paths"]
                    if entry.get("path_type") != "softlink"
                ]
    return [(path.name, path.stat().st_size * USUAL_EXPANSION)]
