"""An image: in Docker, in an archive from `docker save` or skopeo, or in an OCI folder."""

import json
import posixpath
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from envbuild.binaries.archives import clean_path, list_tar, reading, tar_members
from envbuild.binaries.file_range import FileRange
from envbuild.binaries.listing import FileListing
from envbuild.binaries.stored import is_stored, stored_listing
from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.platform import PLATFORM
from envbuild.store.cache import Cache
from envbuild.verify.audit.environment import AuditedEnvironment, find_python, installed_at
from envbuild.verify.audit.targets.layers import PREFIX, stacked
from envbuild.verify.audit.targets.packages import Files, files_in_tar, stated_gpus, understanding

_DEFAULT_PATH = "/usr/local/bin:/usr/bin"
_GPUS = "envbuild.gpus"
_DEEPEST_INDEX = 4


def holds_image(files: Files) -> bool:
    if "oci-layout" in files:
        return True
    if "manifest.json" not in files:
        return False
    with files["manifest.json"]() as file:
        return file.peek(0, 64).lstrip().startswith(b"[")  # a bundle's is a mapping


def open_image(
    cache: Cache, name: str, files: Files, trusted: Sequence[str] = ()
) -> AuditedEnvironment:
    """`trusted` are the layers' hashes where Docker has checked them, so that facts can be kept."""
    with reading(name), understanding():
        config, layers = _describe(files)

        def listing_of(index: int, layer: str) -> FileListing:
            def read() -> FileListing:
                with files[layer]() as file:
                    return list_tar(file, cache.staging)

            return stored_listing(cache, trusted[index], read) if trusted else read()

        listings = [listing_of(index, layer) for index, layer in enumerate(layers)]
        return _environment(name, listings, config.get("config") or {})


def open_docker_image(cache: Cache, name: str) -> AuditedEnvironment | None:
    """None if there is no Docker, or no such image in it. Nothing is pulled or started."""
    from envbuild.engine.daemon import connect, inspect_image, save_image

    if (client := connect()) is None:
        return None
    with closing(client):
        try:
            image = inspect_image(client, name)
        except EnvbuildError:  # such as a name that no image can have
            return None
        if image is None:
            return None
        hashes = [layer.removeprefix("sha256:") for layer in image["RootFS"].get("Layers", ())]
        if all(is_stored(cache, sha256) for sha256 in hashes):
            listings = [stored_listing(cache, sha256, _pruned) for sha256 in hashes]
            return _environment(name, listings, image["Config"])
        with tempfile.TemporaryFile(dir=cache.staging) as saved:
            save_image(client, image["Id"], saved)
            saved.flush()
            with reading(name):
                files = files_in_tar(tar_members(FileRange.of(saved)))
            return open_image(cache, name, files, hashes)


def _pruned() -> FileListing:
    raise EnvbuildError("the cache was pruned during the audit", "Run it again.")


def _describe(files: Files) -> tuple[Any, list[str]]:
    """The configuration, and the paths of the layers."""

    def document(path: str) -> Any:
        with files[clean_path(path)]() as file:
            return json.loads(file.peek(0, 1 << 24))

    def blob(descriptor: Any) -> str:
        return f"blobs/{descriptor['digest'].replace(':', '/')}"

    if "manifest.json" in files:
        image = _only(document("manifest.json"))
        return document(image["Config"]), [clean_path(layer) for layer in image["Layers"]]
    manifest = document("index.json")
    for _ in range(_DEEPEST_INDEX):
        if "manifests" in manifest:
            fitting = [one for one in manifest["manifests"] if _is_for_platform(one)]
            manifest = document(blob(_only(list({blob(one): one for one in fitting}.values()))))
    return document(blob(manifest["config"])), list(map(blob, manifest["layers"]))


def _is_for_platform(descriptor: Any) -> bool:
    return descriptor.get("platform", {}).get("architecture") in (None, PLATFORM.architecture)


def _only(images: list[Any]) -> Any:
    if len(images) != 1:
        cause = (
            f"the archive holds {len(images)} images for {PLATFORM.machine}, and an audit takes one"
        )
        raise InputError(cause, "Save one image alone.")
    return images[0]


def _environment(name: str, listings: Sequence[FileListing], config: Any) -> AuditedEnvironment:
    tree, variables = stacked(listings), config.get("Env") or ()
    with reading(f"{name}: the label {_GPUS}"):
        gpus = stated_gpus(json.loads((config.get("Labels") or {}).get(_GPUS, "[]")))
    values = dict(variable.partition("=")[::2] for variable in variables)
    python = find_python(tree, [*values.get("PATH", _DEFAULT_PATH).split(":"), f"{PREFIX}/bin"])
    if not python:
        raise InputError("the image has no Python on its PATH", "", Location(name))
    prefix = posixpath.dirname(tree.resolve(posixpath.dirname(python)))
    library_path = [path for path in values.get("LD_LIBRARY_PATH", "").split(":") if path]
    environment = installed_at(tree, prefix, has_system=True, library_path=library_path)
    return replace(environment, is_container=True, gpus=gpus)
