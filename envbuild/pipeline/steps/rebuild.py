"""Build again from an empty cache in another folder, and name the files that differ."""

import hashlib
import tarfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from envbuild.core.events import some_of, step
from envbuild.core.report import Check, Output
from envbuild.engine.image import Image
from envbuild.pipeline.build import Build
from envbuild.pipeline.steps.bundle import pack
from envbuild.pipeline.steps.environment import make_environment
from envbuild.pipeline.steps.layers import make_layers
from envbuild.store import downloads
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader

_SHOWN = 5


def _hashes(tar: Path) -> dict[str, str]:
    hashes = {}
    with tarfile.open(tar) as archive:
        for member in archive:
            file = archive.extractfile(member) if member.isreg() else None
            content = hashlib.file_digest(file, "sha256").hexdigest() if file else member.linkname  # type: ignore[call-overload]
            hashes[member.name] = f"{member.mode:o} {content}"
    return hashes


def differing_files(first: Path, second: Path) -> list[str]:
    one, other = _hashes(first), _hashes(second)
    return sorted(name for name in one.keys() | other.keys() if one.get(name) != other.get(name))


def rebuild_check(build: Build, image: Image, bundle: Sequence[Output]) -> Check:
    """Only the downloads are shared with the first build; their hashes are checked again."""
    started, first = time.monotonic(), build.cache
    with (
        step("rebuild check"),
        first.scratch("rebuild") as scratch,
        open_cache(scratch / "cache") as cache,
    ):
        offline = build.downloader.offline
        folders = (first.root / downloads.KIND, *build.downloader.folders)
        fresh = replace(build, downloader=Downloader(cache, offline=offline, folders=folders))
        environment, _ = make_environment(fresh)
        again = make_layers(fresh, environment)
        differing = [
            f"/{name}"
            for one, other in zip(image.layers, again.layers, strict=True)
            if one.sha256 != other.sha256
            for name in differing_files(one.path, other.path)
        ]
        hashes = {output.sha256 for output in pack(fresh, environment, scratch / "out")}
        differing += [Path(one.path).name for one in bundle if one.sha256 not in hashes]
    if not differing and image.identity != again.identity:
        differing = ["the image's configuration"]
    # Files that only list hashes come last, because they differ whenever another file does.
    differing.sort(key=lambda name: name.endswith(("/RECORD", ".json", ".pyc", ".tar")))
    return Check(
        name="rebuild",
        device="cpu",
        status="failed" if differing else "passed",
        reason=f"differs: {some_of(differing, _SHOWN)}" if differing else "the same bytes",
        seconds=round(time.monotonic() - started, 2),
        data={"differing": differing},
    )
