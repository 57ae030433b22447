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
from envbuild.core.platform import PLATFORM
from envbuild.engine.sandbox import PREFIX
from envbuild.lock.model import CondaPackage
from envbuild.ship.image import tars
from envbuild.store.cache import Cache

CHANNEL = "envbuild"
_VERSION = "1"
_LEVEL = 9


def _listed(place: str, node: Node) -> dict[str, object]:
    if not isinstance(node, Content):
        return {"_path": place, "path_type": "softlink", "size_in_bytes": 0}
    content = content_of(node)
    # micromamba writes the real prefix into the files that were made for the image's.
    names_prefix = isinstance(node.data, bytes) and PREFIX.encode() in content
    return {
        "_path": place,
        "path_type": "hardlink",
        "sha256": hashlib.sha256(content).hexdigest(),
        "size_in_bytes": len(content),
        **({"file_mode": "text", "prefix_placeholder": PREFIX} if names_prefix else {}),
    }


def _write_tar(nodes: Mapping[str, Node], path: Path) -> None:
    with zstandard.ZstdCompressor(_LEVEL).stream_writer(path.open("wb")) as stream:
        for block in tars.blocks(nodes, {}):
            stream.write(block)


def packed(cache: Cache, piece: Piece) -> tuple[CondaPackage, Path]:
    name, build = f"envbuild-dev-{piece.name.replace('+', 'x')}", f"h{piece.key[:8]}_0"
    file = f"{name}-{_VERSION}-{build}.conda"

    def make(folder: Path) -> None:
        index = {"name": name, "version": _VERSION, "build": build, "build_number": 0}
        paths = [_listed(place, piece.nodes[place]) for place in sorted(piece.nodes)]
        records = {
            "info/index.json": index | {"depends": [], "subdir": PLATFORM.name},
            "info/paths.json": {"paths": paths, "paths_version": 1},
        }
        payload, info = components(folder / file)
        _write_tar(piece.nodes, payload)
        _write_tar({at: Content(json.dumps(one).encode()) for at, one in records.items()}, info)
        join_components(folder / file)
        (folder / "sha256").write_text(sha256_of(folder / file))

    key = key_of(tars.FORMAT, piece.key, file, _LEVEL, zstandard.ZSTD_VERSION)
    folder = cache.entry("repacked", key, make)
    package = CondaPackage(
        name=name,
        version=_VERSION,
        file=file,
        size=(folder / file).stat().st_size,
        sha256=(folder / "sha256").read_text(),
        channel=CHANNEL,
        subdir=PLATFORM.name,
    )
    return package, folder / file
