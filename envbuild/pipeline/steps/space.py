"""Refuse a build that would fill a disk, before it starts."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from envbuild.build.toolchain import unpack
from envbuild.core.errors import EnvbuildError
from envbuild.core.files import human_size
from envbuild.lock.model import CondaPackage
from envbuild.pipeline.build import Build
from envbuild.ship.image import tars
from envbuild.ship.image.assets import new_asset_layers
from envbuild.ship.image.groups import Group, groups
from envbuild.ship.image.layers import group_key
from envbuild.store.downloads import Download

# Installed size over download size, as measured on the shipped recipes.
_CONDA_GROWTH, _WHEEL_GROWTH = 3.7, 2.0


def _installed(group: Group) -> float:
    conda = isinstance(group.packages[0], CondaPackage)
    return group.size * (_CONDA_GROWTH if conda else _WHEEL_GROWTH)


def _require(needs: Iterable[tuple[Path, float]]) -> None:
    disks: dict[int, tuple[Path, float]] = {}
    for folder, size in needs:
        existing = next(
            path for path in (folder.absolute(), *folder.absolute().parents) if path.exists()
        )
        first, total = disks.get(existing.stat().st_dev, (existing, 0))
        disks[existing.stat().st_dev] = (first, total + size)
    for folder, size in disks.values():
        if (free := shutil.disk_usage(folder).free) < size:
            raise EnvbuildError(
                f"the build needs about {human_size(size)} on the disk of {folder}, "
                f"which has {human_size(free)} free",
                "Free some space (`envbuild cache prune --all`), or move ENVBUILD_CACHE or --out.",
            )


def require_space(build: Build, files: Sequence[Download]) -> None:
    lock, cache = build.lock, build.cache
    every = [one for core in (True, False) for one in groups(lock.conda, lock.wheels, core=core)]
    new = [_installed(one) for one in every if not cache.has(tars.KIND, group_key(one, lock))]
    new += new_asset_layers(lock, cache)
    assets = sum(asset.size for asset in lock.assets)
    downloads = sum(file.size for file in files if not build.downloader.has(file.sha256))
    if lock.dev.parts and not cache.has(unpack.KIND, unpack.toolchain_key(lock)):
        new.append(_CONDA_GROWTH * sum(package.size for package in lock.toolchain.conda))
    needs = [(cache.root, downloads + sum(new))]
    needs += build.engine.space_needed(new, sum(map(_installed, every)) + assets, cache.root)
    if build.engine.holds_images and not build.options.image:  # the test installs the bundle
        needs.append((cache.root, sum(map(_installed, every))))
    if build.options.packing:
        needs.append((build.options.out, sum(group.size for group in every) + assets))
    _require(needs)
