"""Open a bundle or a wheelhouse, whose package files are read as if they were installed."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from envbuild.binaries.archives import list_conda_package, list_wheel, reading
from envbuild.binaries.listing import FileListing
from envbuild.binaries.stored import stored_listing
from envbuild.core.errors import InputError, Location
from envbuild.core.parallel import cores, run_all
from envbuild.engine.sandbox import PREFIX
from envbuild.store.cache import Cache
from envbuild.verify.audit.environment import AuditedEnvironment, installed_at, platform_of_wheels
from envbuild.verify.audit.targets.contents import (
    MANIFEST,
    Files,
    read_document,
    reading_manifest,
    stated_gpus,
)
from envbuild.verify.audit.tree import FileTree

_PACKAGE = re.compile(r"conda/[^/]+\.(conda|tar\.bz2)|(wheels/)?[^/]+\.whl")
_MOST_WORKERS = 4


def holds_packages(files: Files) -> bool:
    """Return whether these files are a bundle, a wheelhouse or a delta."""
    is_delta = "apply.sh" in files and MANIFEST in files
    return is_delta or any(_PACKAGE.fullmatch(path) for path in files)


def open_packages(cache: Cache, name: str, files: Files) -> AuditedEnvironment:
    """Return the environment that installing these packages would make."""
    manifest = _read_manifest(name, files)
    if manifest.get("kind") == "delta":
        cause = "a delta holds only what changed, so it cannot be judged alone"
        raise InputError(cause, "Audit the bundle that its apply.sh makes.", Location(name))
    packages = sorted(path for path in files if _PACKAGE.fullmatch(path))
    _check_complete(name, packages, manifest)
    list_package = partial(_list_package, cache, name, files)
    listings = run_all(list_package, packages, min(cores(), _MOST_WORKERS))

    # The conda packages come first, because they show where site-packages is.
    tree = FileTree()
    wheels = []
    for package, listing in zip(packages, listings, strict=True):
        if package.endswith(".whl"):
            wheels.append(listing)
        else:
            tree.place(listing, PREFIX)
    environment = installed_at(tree, PREFIX, has_system=False)
    carried_libraries = None
    if environment.python:
        with reading(f"{name}: {MANIFEST}"), reading_manifest():
            carried_libraries = _carried_libraries(manifest)
    else:  # a wheelhouse, for the user's own Python and what that has
        python = _stated_python(manifest)
        environment = AuditedEnvironment(
            tree, (PREFIX,), PREFIX, python_version=python, platform=platform_of_wheels(packages)
        )
    for listing in wheels:
        tree.place(listing, environment.site_packages)
    # This is a new environment, which remembers nothing of the tree without the wheels.
    return replace(
        environment,
        clears_stacks=manifest.get("clears_stacks") is True,
        carried_libraries=carried_libraries,
        gpus=stated_gpus(manifest.get("gpus")),
    )


def _list_package(cache: Cache, name: str, files: Files, package: str) -> FileListing:
    with reading(f"{name}: {package}"), files[package]() as file:
        # The hash is of the bytes here: SHA256SUMS would pass a damaged copy.
        sha256 = hashlib.file_digest(file.open(), "sha256").hexdigest()
        read = list_wheel if package.endswith(".whl") else partial(list_conda_package, package)
        return stored_listing(cache, sha256, lambda: read(file, cache.staging))


def _stated_python(manifest: Mapping[str, object]) -> str | None:
    """Return the version of Python that a wheelhouse is for, such as "3.10"."""
    stated = manifest.get("python")
    version = re.match(r"3\.\d+", stated) if isinstance(stated, str) else None
    return version[0] if version else None


def _carried_libraries(manifest: Mapping[str, Any]) -> frozenset[str] | None:
    """Return the names of the libraries in a bundle's Debian packages, if this is a bundle."""
    if manifest.get("kind") != "bundle":
        return None
    names = set()
    for package in manifest.get("system", ()):
        for possible_names in package["libraries"]:
            names.update(possible_names)
    return frozenset(names)


def _read_manifest(name: str, files: Files) -> dict[str, object]:
    if MANIFEST not in files:
        return {}
    with reading(f"{name}: {MANIFEST}"):
        manifest = json.loads(read_document(files, MANIFEST))
    return manifest if isinstance(manifest, dict) else {}


def _check_complete(name: str, present: list[str], manifest: Mapping[str, object]) -> None:
    """Refuse a bundle that lacks a package which its manifest lists."""
    for listed in (manifest.get("conda"), manifest.get("wheels")):
        if not isinstance(listed, list):
            continue
        for package in listed:
            if package not in present:
                cause = f"the bundle lacks {package}"
                raise InputError(cause, "Copy it again from where it was made.", Location(name))
