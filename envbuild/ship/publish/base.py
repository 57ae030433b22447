"""Put the user's own base image, as Docker holds it, under envbuild's layers."""

import json
import shutil
import tarfile
from pathlib import Path
from typing import IO, Any

from envbuild.core.errors import EnvbuildError
from envbuild.core.files import CHUNK, canonical_json, key_of
from envbuild.core.oci import decompressed, format_env, parse_env, read_saved_image
from envbuild.core.tars import clean_path
from envbuild.engine.daemon import connect, inspect_image, save_image
from envbuild.engine.image import SEARCH_PATHS, Image, Layer
from envbuild.store.cache import Cache


def whole_image(image: Image, cache: Cache) -> tuple[tuple[Layer, ...], bytes]:
    """Return every layer, lowest first, and the OCI configuration.

    Unlike envbuild's own layers, those of a base image may hold whiteouts.
    """
    if image.base is None:
        return image.layers, image.config()
    folder = _cached_base(image.base, cache)
    base_config = json.loads((folder / "config.json").read_bytes())
    base_layers = []
    for number, diff_id in enumerate(base_config["rootfs"]["diff_ids"], 1):
        path = folder / f"{number}.tar"
        sha256 = diff_id.removeprefix("sha256:")
        base_layers.append(Layer(f"{image.base} #{number}", path, sha256, path.stat().st_size))
    config = _merge_configs(base_config, image.config_document())
    return (*base_layers, *image.layers), canonical_json(config)


def _merge_configs(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Return the configuration that the rendered Dockerfile gives, which is the one tested."""
    base_settings = base.get("config") or {}
    inherited = parse_env(base_settings)
    variables = parse_env(own["config"])
    for name in SEARCH_PATHS:
        if name in variables and inherited.get(name):
            variables[name] += f":{inherited[name]}"
    base_diff_ids = base["rootfs"]["diff_ids"]
    base_history = base.get("history") or [{} for _ in base_diff_ids]
    return {
        **own,
        "config": {
            **base_settings,
            "Env": format_env(inherited | variables),
            "Labels": (base_settings.get("Labels") or {}) | own["config"]["Labels"],
        },
        "rootfs": {"type": "layers", "diff_ids": base_diff_ids + own["rootfs"]["diff_ids"]},
        "history": base_history + own["history"],
    }


def _cached_base(name: str, cache: Cache) -> Path:
    """Return the cache's folder with this image's configuration and layers, saved from Docker."""
    client = connect()
    if client is None:
        cause = f"the layers of the base image {name} come from Docker, which does not answer"
        raise EnvbuildError(cause, "Start Docker, or take `base` out of the recipe.")
    details = inspect_image(client, name)
    if details is None:
        raise EnvbuildError(f"Docker has no image {name}", f"Run `docker pull {name}`.")

    def save(folder: Path) -> None:
        with cache.scratch("base") as scratch:
            with (scratch / "saved.tar").open("wb") as file:
                save_image(client, details["Id"], file)
            unpack_saved_image(scratch / "saved.tar", folder)

    return cache.entry("bases", key_of(details["Id"]), save)


def unpack_saved_image(saved: Path, folder: Path) -> None:
    """Write the output of `docker save` as config.json and uncompressed 1.tar, 2.tar and so on."""
    with tarfile.open(saved) as archive:
        members = {clean_path(member.name): member for member in archive}

        def open_member(path: str) -> IO[bytes]:
            file = archive.extractfile(members[path])
            assert file is not None
            return file

        image = read_saved_image(members, lambda path: open_member(path).read())
        (folder / "config.json").write_bytes(canonical_json(image.config))
        for number, path in enumerate(image.layer_paths, 1):
            stored = open_member(path)
            with (folder / f"{number}.tar").open("wb") as file:
                shutil.copyfileobj(decompressed(stored) or stored, file, CHUNK)
