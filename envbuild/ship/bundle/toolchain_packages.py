"""Pack a piece of the toolchain as a conda package, which install.sh treats like any other."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import zstandard

from envbuild.build.install.conda_archives import components, join_components
from envbuild.build.install.environment import Piece
from envbuild.build.install.tree import Content, Node, content_of
from envbuild.core.files import key_of, sha256_of
from envbuild.core.platform import Platform
from envbuild.core.tars import tar_chunks
from envbuild.engine.sandbox import PREFIX
from envbuild.lock.model import CondaPackage
from envbuild.ship.image import tars
from envbuild.store.cache import Cache

CHANNEL = "envbuild"
_VERSION = "1"
_ZSTD_LEVEL = 9


def toolchain_package(cache: Cache, piece: Piece) -> tuple[CondaPackage, Path]:
    """Return the piece's package and its file in the cache, which is made if it is missing."""
    name = f"envbuild-dev-{piece.name.replace('+', 'x')}"
    build = f"h{piece.key[:8]}_0"
    file = f"{name}-{_VERSION}-{build}.conda"

    def make(folder: Path) -> None:
        payload_tar, info_tar = components(folder / file)
        _write_zstd_tar(piece.nodes, payload_tar)
        _write_zstd_tar(_info_files(name, build, piece.nodes), info_tar)
        join_components(folder / file)
        (folder / "sha256").write_text(sha256_of(folder / file))

    key = key_of(tars.FORMAT, piece.key, file, _ZSTD_LEVEL, zstandard.ZSTD_VERSION)
    folder = cache.entry("repacked", key, make)
    package = CondaPackage(
        name=name,
        version=_VERSION,
        file=file,
        size=(folder / file).stat().st_size,
        sha256=(folder / "sha256").read_text(),
        channel=CHANNEL,
        subdir=Platform.X86_64.value,
    )
    return package, folder / file


def _info_files(name: str, build: str, nodes: Mapping[str, Node]) -> dict[str, Node]:
    """Return the two files by which a conda package describes itself."""
    index = {
        "name": name,
        "version": _VERSION,
        "build": build,
        "build_number": 0,
        "depends": [],
        "subdir": Platform.X86_64.value,
    }
    paths = [_paths_entry(path, nodes[path]) for path in sorted(nodes)]
    return {
        "info/index.json": Content(json.dumps(index).encode()),
        "info/paths.json": Content(json.dumps({"paths": paths, "paths_version": 1}).encode()),
    }


def _paths_entry(path: str, node: Node) -> dict[str, object]:
    """Return the entry of info/paths.json for a file or a link."""
    if not isinstance(node, Content):
        return {"_path": path, "path_type": "softlink", "size_in_bytes": 0}
    content = content_of(node)
    entry: dict[str, object] = {
        "_path": path,
        "path_type": "hardlink",
        "sha256": hashlib.sha256(content).hexdigest(),
        "size_in_bytes": len(content),
    }
    # The files that envbuild generated name the image's prefix. micromamba puts in the real one.
    if isinstance(node.data, bytes) and PREFIX.encode() in content:
        entry["file_mode"] = "text"
        entry["prefix_placeholder"] = PREFIX
    return entry


def _write_zstd_tar(nodes: Mapping[str, Node], path: Path) -> None:
    with zstandard.ZstdCompressor(_ZSTD_LEVEL).stream_writer(path.open("wb")) as stream:
        for chunk in tar_chunks(tars.tree_members(nodes)):
            stream.write(chunk)
