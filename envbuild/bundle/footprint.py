"""How much disk a package takes once installed, so that install.sh can refuse in time."""

import json
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import zstandard

from envbuild.core.files import key_of
from envbuild.lock.model import File
from envbuild.store.cache import Cache

BLOCK = 4096
# For conda packages so old that they list no sizes.
USUAL_EXPANSION = 4


def footprint(cache: Cache, file: File, path: Path) -> int:
    def make(folder: Path) -> None:
        files = _wheel_files(path) if file.file.endswith(".whl") else _conda_files(path)
        (folder / "bytes").write_text(str(_on_disk(files)))

    return int((cache.entry("footprints", key_of(file.sha256, BLOCK), make) / "bytes").read_text())


def _on_disk(files: Iterable[tuple[str, int]]) -> int:
    sizes = dict(files)
    for name, size in list(sizes.items()):
        folder, _, base = name.rpartition("/")
        sizes.setdefault(folder, BLOCK)
        if base.endswith(".py"):  # its bytecode is about as large
            sizes[f"{name}c"] = size
    return sum(-(-size // BLOCK) * BLOCK for size in sizes.values())


def _wheel_files(path: Path) -> list[tuple[str, int]]:
    with zipfile.ZipFile(path) as wheel:
        return [(entry.filename, entry.file_size) for entry in wheel.infolist()]


def _conda_files(path: Path) -> list[tuple[str, int]]:
    with _info_tar(path) as archive:
        for member in archive:
            if member.name == "info/paths.json" and (listing := archive.extractfile(member)):
                return [
                    (entry["_path"], entry.get("size_in_bytes") or 0)
                    for entry in json.load(listing)["paths"]
                    if entry.get("path_type") != "softlink"
                ]
    return [(path.name, path.stat().st_size * USUAL_EXPANSION)]


@contextmanager
def _info_tar(path: Path) -> Iterator[tarfile.TarFile]:
    if path.suffix != ".conda":
        with tarfile.open(path, "r|bz2") as archive:
            yield archive
        return
    with zipfile.ZipFile(path) as package:
        name = next(name for name in package.namelist() if name.startswith("info-"))
        with (
            zstandard.ZstdDecompressor().stream_reader(package.open(name)) as stream,
            tarfile.open(fileobj=stream, mode="r|") as archive,
        ):
            yield archive
