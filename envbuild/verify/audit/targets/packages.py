"""A bundle or a wheelhouse: package files, read as if they were installed."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from envbuild.binaries.archives import list_conda_package, list_wheel, reading
from envbuild.binaries.file_range import DamagedError, FileRange
from envbuild.binaries.listing import FileListing
from envbuild.binaries.stored import stored_listing
from envbuild.core.errors import InputError, Location
from envbuild.core.parallel import cores, run_all
from envbuild.store.cache import Cache
from envbuild.verify.audit.environment import AuditedEnvironment, installed_at
from envbuild.verify.audit.targets.layers import PREFIX
from envbuild.verify.audit.tree import FileTree

# By path inside the bundle. Files are opened one at a time, because there may be thousands.
Files = Mapping[str, Callable[[], AbstractContextManager[FileRange]]]

_PACKAGE = re.compile(r"conda/[^/]+\.(conda|tar\.bz2)|(wheels/)?[^/]+\.whl")
_MANIFEST = "manifest.json"
_MOST_WORKERS = 4


@contextmanager
def understanding() -> Iterator[None]:
    """Report a manifest of the wrong shape as damage."""
    try:
        yield
    except (LookupError, TypeError, AttributeError) as error:
        raise DamagedError(f"its manifest does not describe its files: {error}") from error


def files_in_folder(folder: Path) -> Files:
    @contextmanager
    def opened(path: Path) -> Iterator[FileRange]:
        with path.open("rb") as file:
            yield FileRange.of(file)

    parts = ("", "conda", "wheels", "blobs/sha256")
    paths = (path for part in parts for path in (folder / part).glob("*"))
    return {
        str(path.relative_to(folder)): partial(opened, path) for path in paths if path.is_file()
    }


def files_in_tar(members: Mapping[str, FileRange]) -> Files:
    """Without the one folder that a bundle unpacks to."""

    def opened(part: FileRange) -> AbstractContextManager[FileRange]:
        return nullcontext(part)

    tops = {name.partition("/")[0] for name in members}
    top = f"{tops.pop()}/" if len(tops) == 1 else ""
    return {name.removeprefix(top): partial(opened, part) for name, part in members.items()}


def holds_packages(files: Files) -> bool:
    return any(map(_PACKAGE.fullmatch, files)) or {"apply.sh", _MANIFEST} <= files.keys()


def open_packages(cache: Cache, name: str, files: Files) -> AuditedEnvironment:
    manifest = _manifest(name, files)
    if manifest.get("kind") == "delta":
        cause = "a delta holds only what changed, so it cannot be judged alone"
        raise InputError(cause, "Audit the bundle that its apply.sh makes.", Location(name))
    names = sorted(filter(_PACKAGE.fullmatch, files))
    _check_whole(name, names, manifest)

    def listing_of(package: str) -> FileListing:
        with reading(f"{name}: {package}"), files[package]() as file:
            # The hash is of the bytes here: SHA256SUMS would pass a damaged copy.
            sha256 = hashlib.file_digest(file.open(), "sha256").hexdigest()
            read = list_wheel if package.endswith(".whl") else partial(list_conda_package, package)
            return stored_listing(cache, sha256, lambda: read(file, cache.staging))

    listings = dict(
        zip(names, run_all(listing_of, names, min(cores(), _MOST_WORKERS)), strict=True)
    )
    wheels = [listings.pop(package) for package in names if package.endswith(".whl")]
    tree = FileTree()
    for listing in listings.values():
        tree.place(listing, PREFIX)
    environment = installed_at(tree, PREFIX, has_system=False)
    if not environment.python:  # a wheelhouse, for the user's own Python and what that has
        version = manifest.get("python")
        stated = re.match(r"3\.\d+", version) if isinstance(version, str) else None
        environment = AuditedEnvironment(
            tree, (PREFIX,), PREFIX, python_version=stated and stated[0]
        )
    for listing in wheels:
        tree.place(listing, environment.site_packages)
    # A new one, which remembers nothing of the tree without the wheels.
    with reading(f"{name}: {_MANIFEST}"), understanding():
        carried = _carried_libraries(manifest) if environment.python else None
    return replace(
        environment,
        clears_stacks=manifest.get("clears_stacks") is True,
        carried_libraries=carried,
        gpus=stated_gpus(manifest.get("gpus")),
    )


def stated_gpus(value: object) -> tuple[str, ...]:
    """Return the GPUs in a manifest's or a label's list."""
    return tuple(map(str, value)) if isinstance(value, list) else ()


def _carried_libraries(manifest: Mapping[str, Any]) -> frozenset[str] | None:
    """Return the names of the libraries in a bundle's Debian packages. None: it is no bundle."""
    if manifest.get("kind") != "bundle":
        return None
    names = set()
    for package in manifest.get("system", ()):
        for possible_names in package["libraries"]:
            names.update(possible_names)
    return frozenset(names)


def _manifest(name: str, files: Files) -> dict[str, object]:
    if _MANIFEST not in files:
        return {}
    with reading(f"{name}: {_MANIFEST}"), files[_MANIFEST]() as file:
        manifest = json.loads(file.peek(0, 1 << 24))
    return manifest if isinstance(manifest, dict) else {}


def _check_whole(name: str, present: list[str], manifest: Mapping[str, object]) -> None:
    for listed in (manifest.get("conda"), manifest.get("wheels")):
        for package in listed if isinstance(listed, list) else ():
            if package not in present:
                cause = f"the bundle lacks {package}"
                raise InputError(cause, "Copy it again from where it was made.", Location(name))
