"""Build again from an empty cache in another folder, and name the files that differ."""

import hashlib
import tarfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from envbuild.core.events import some_of, step
from envbuild.core.report import Check, Output
from envbuild.engine.image import Image, Layer
from envbuild.pipeline.build import Build
from envbuild.pipeline.steps.bundle import pack
from envbuild.pipeline.steps.environment import make_environment
from envbuild.pipeline.steps.layers import make_layers
from envbuild.store import downloads
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader

_MOST_SHOWN = 5
# Such files list other files' hashes, or hold them, and so differ whenever one of those does.
_DERIVED_FILES = ("/RECORD", ".json", ".pyc", ".tar")


def rebuild_check(build: Build, image: Image, bundle: Sequence[Output]) -> Check:
    """Build a second time, and return a check that fails if any byte differs.

    Only the downloads are shared with the first build, and their hashes are checked again.
    """
    started = time.monotonic()
    with (
        step("rebuild check"),
        build.cache.scratch("rebuild") as scratch,
        open_cache(scratch / "cache") as empty_cache,
    ):
        folders = (build.cache.root / downloads.KIND, *build.downloader.folders)
        downloader = Downloader(empty_cache, offline=build.downloader.offline, folders=folders)
        second_build = replace(build, downloader=downloader)
        environment, _ = make_environment(second_build)
        second_image = make_layers(second_build, environment)
        differing = _differing_files(image, second_image, scratch)
        hashes = {file.sha256 for file in pack(second_build, environment, scratch / "out")}
        differing += [Path(file.path).name for file in bundle if file.sha256 not in hashes]
    if not differing and image.identity != second_image.identity:
        differing = ["the image's configuration"]
    differing.sort(key=lambda name: name.endswith(_DERIVED_FILES))  # the likely causes come first
    return Check(
        name="rebuild",
        device="cpu",
        status="failed" if differing else "passed",
        reason=f"differs: {some_of(differing, _MOST_SHOWN)}" if differing else "the same bytes",
        seconds=round(time.monotonic() - started, 2),
        data={"differing": differing},
    )


def _differing_files(first: Image, second: Image, scratch: Path) -> list[str]:
    """List the paths whose content or mode differs between two images."""
    differing = []
    for first_layer, second_layer in zip(first.layers, second.layers, strict=True):
        if first_layer.sha256 == second_layer.sha256:
            continue
        first_files = _describe_members(first_layer, scratch / "layer.tar")
        second_files = _describe_members(second_layer, scratch / "layer.tar")
        for name in sorted(first_files.keys() | second_files.keys()):
            if first_files.get(name) != second_files.get(name):
                differing.append(f"/{name}")
    return differing


def _describe_members(layer: Layer, tar: Path) -> dict[str, str]:
    """Return, by name, each member's mode with its hash or with the target of its link."""
    members = {}
    with tarfile.open(layer.write_tar(tar)) as archive:
        for member in archive:
            content = member.linkname
            file = archive.extractfile(member) if member.isreg() else None
            if file:
                content = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
            members[member.name] = f"{member.mode:o} {content}"
    return members
