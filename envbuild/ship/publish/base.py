"""Put the user's own base image, as Docker holds it, under envbuild's layers."""

import gzip
import json
import shutil
import tarfile
from pathlib import Path
from typing import IO, Any

from envbuild.core.errors import EnvbuildError
from envbuild.core.files import CHUNK, canonical_json, key_of
from envbuild.engine.daemon import connect, inspect_image, save_image
from envbuild.engine.image import Image, Layer
from envbuild.store.cache import Cache

_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH")
_GZIP = b"\x1f\x8b"
_ZSTD = b"\x28\xb5\x2f\xfd"


def whole_image(image: Image, cache: Cache) -> tuple[tuple[Layer, ...], bytes]:
    """Every layer, lowest first, and the OCI configuration. A base's may hold whiteouts."""
    if image.base is None:
        return image.layers, image.config()
    folder = _saved(image.base, cache)
    base = json.loads((folder / "config.json").read_bytes())
    layers = []
    for number, diff_id in enumerate(base["rootfs"]["diff_ids"], 1):
        path = folder / f"{number}.tar"
        sha256 = diff_id.removeprefix("sha256:")
        layers.append(Layer(f"{image.base} #{number}", path, sha256, path.stat().st_size))
    return (*layers, *image.layers), canonical_json(_stacked(base, json.loads(image.config())))


def variables_of(settings: dict[str, Any]) -> dict[str, str]:
    """The `Env` of a configuration's `config`."""
    return {name: value for name, _, value in (v.partition("=") for v in settings.get("Env") or ())}


def _stacked(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """The configuration that the rendered Dockerfile gives, and so the one that was tested."""
    below, above = base.get("config") or {}, own["config"]
    inherited, variables = variables_of(below), variables_of(above)
    for name in _SEARCH_PATHS:
        if name in variables and inherited.get(name):
            variables[name] += f":{inherited[name]}"
    variables = inherited | variables
    diff_ids = base["rootfs"]["diff_ids"]
    return {
        **own,
        "config": {
            **below,
            "Env": [f"{name}={value}" for name, value in sorted(variables.items())],
            "Labels": (below.get("Labels") or {}) | above["Labels"],
        },
        "rootfs": {"type": "layers", "diff_ids": diff_ids + own["rootfs"]["diff_ids"]},
        "history": (base.get("history") or [{} for _ in diff_ids]) + own["history"],
    }


def _saved(name: str, cache: Cache) -> Path:
    client = connect()
    if client is None:
        cause = f"the layers of the base image {name} come from Docker, which does not answer"
        raise EnvbuildError(cause, "Start Docker, or take `base` out of the recipe.")
    found = inspect_image(client, name)
    if found is None:
        raise EnvbuildError(f"Docker has no image {name}", f"Run `docker pull {name}`.")

    def save(folder: Path) -> None:
        with cache.scratch("base") as scratch:
            with (scratch / "saved.tar").open("wb") as file:
                save_image(client, found["Id"], file)
            _unpack(name, scratch / "saved.tar", folder)

    return cache.entry("bases", key_of(found["Id"]), save)


def _unpack(name: str, saved: Path, folder: Path) -> None:
    """Docker's three ways of saving an image have only `manifest.json` in common."""
    with tarfile.open(saved) as archive:

        def member(path: str) -> IO[bytes]:
            file = archive.extractfile(path)
            assert file is not None
            return file

        manifest = json.load(member("manifest.json"))[0]
        (folder / "config.json").write_bytes(member(manifest["Config"]).read())
        for number, path in enumerate(manifest["Layers"], 1):
            magic = member(path).read(len(_ZSTD))
            if magic == _ZSTD:
                cause = f"Docker holds the layers of {name} as zstd, which envbuild cannot read"
                raise EnvbuildError(cause, "Use a base whose layers are gzip.")
            layer = gzip.GzipFile(fileobj=member(path)) if magic.startswith(_GZIP) else member(path)
            with (folder / f"{number}.tar").open("wb") as file:
                shutil.copyfileobj(layer, file, CHUNK)
