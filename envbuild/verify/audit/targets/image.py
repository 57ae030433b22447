"""Open an image: in Docker, in an archive from `docker save` or skopeo, or in an OCI folder."""

import json
import posixpath
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from envbuild.binaries.archives import list_tar, reading, tar_members
from envbuild.binaries.file_range import FileRange
from envbuild.binaries.listing import FileListing
from envbuild.binaries.stored import is_stored, stored_listing
from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.oci import parse_env, read_saved_image
from envbuild.engine.sandbox import PREFIX
from envbuild.store.cache import Cache
from envbuild.verify.audit.environment import AuditedEnvironment, find_python, installed_at
from envbuild.verify.audit.targets.contents import (
    MANIFEST,
    Files,
    files_in_tar,
    read_document,
    reading_manifest,
    stated_gpus,
)
from envbuild.verify.audit.targets.layers import stacked

_DEFAULT_PATH = "/usr/local/bin:/usr/bin"
_GPUS_LABEL = "envbuild.gpus"


def holds_image(files: Files) -> bool:
    """Return whether these files are an OCI layout or the output of `docker save`."""
    if "oci-layout" in files:
        return True
    if MANIFEST not in files:
        return False
    with files[MANIFEST]() as file:
        return file.peek(0, 64).lstrip().startswith(b"[")  # a bundle's is a mapping


def open_image(
    cache: Cache, name: str, files: Files, layer_hashes: Sequence[str] = ()
) -> AuditedEnvironment:
    """Open a saved image.

    Give `layer_hashes` only if Docker has checked them. The layers' facts are then cached.
    """
    with reading(name), reading_manifest():
        image = read_saved_image(files, partial(read_document, files))
        listings = []
        for index, layer in enumerate(image.layer_paths):
            read = partial(_list_layer, cache, files, layer)
            if layer_hashes:
                listings.append(stored_listing(cache, layer_hashes[index], read))
            else:
                listings.append(read())
        return _environment(name, listings, image.config.get("config") or {})


def _list_layer(cache: Cache, files: Files, layer: str) -> FileListing:
    with files[layer]() as file:
        return list_tar(file, cache.staging)


def open_docker_image(cache: Cache, name: str) -> AuditedEnvironment | None:
    """Open an image in Docker, or return None if there is none. Nothing is pulled or started."""
    # Docker's client is slow to import, and most audits do not need it.
    from envbuild.engine.daemon import connect, inspect_image, save_image

    client = connect()
    if client is None:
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
            listings = [stored_listing(cache, sha256, _fail_as_pruned) for sha256 in hashes]
            return _environment(name, listings, image["Config"])
        with tempfile.TemporaryFile(dir=cache.staging) as saved:
            save_image(client, image["Id"], saved)
            saved.flush()
            with reading(name):
                files = files_in_tar(tar_members(FileRange.of(saved)))
            return open_image(cache, name, files, hashes)


def _fail_as_pruned() -> FileListing:
    raise EnvbuildError("the cache was pruned during the audit", "Run it again.")


def _environment(name: str, listings: Sequence[FileListing], settings: Any) -> AuditedEnvironment:
    """Find the Python that a container would run. `settings` is the image's `config` section."""
    tree = stacked(listings)
    labels = settings.get("Labels") or {}
    with reading(f"{name}: the label {_GPUS_LABEL}"):
        gpus = stated_gpus(json.loads(labels.get(_GPUS_LABEL, "[]")))
    variables = parse_env(settings)
    python = find_python(tree, [*variables.get("PATH", _DEFAULT_PATH).split(":"), f"{PREFIX}/bin"])
    if not python:
        raise InputError("the image has no Python on its PATH", "", Location(name))
    prefix = posixpath.dirname(tree.resolve(posixpath.dirname(python)))
    library_path = [path for path in variables.get("LD_LIBRARY_PATH", "").split(":") if path]
    environment = installed_at(tree, prefix, has_system=True, library_path=library_path)
    return replace(environment, is_container=True, gpus=gpus)
