"""Refuse a build that would fill a disk, before it starts."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from envbuild.build.toolchain import unpack
from envbuild.core.errors import EnvbuildError
from envbuild.core.files import human_size
from envbuild.lock.model import CondaPackage
from envbuild.pipeline.build import Build
from envbuild.ship.image.assets import new_asset_layers
from envbuild.ship.image.groups import LayerGroup, groups
from envbuild.ship.image.layers import group_key
from envbuild.store.downloads import Download
from envbuild.store.place import TREES

# Installed size over download size, as measured on the shipped recipes.
_CONDA_GROWTH = 3.7
_WHEEL_GROWTH = 2.0


def require_space(build: Build, files: Sequence[Download]) -> None:
    """Estimate what the build writes, and raise if a disk lacks that much. It downloads `files`."""
    lock, cache = build.lock, build.cache
    all_groups = [
        *groups(lock.conda, lock.wheels, core=True),
        *groups(lock.conda, lock.wheels, core=False),
    ]
    installed_size = sum(_installed_size(group) for group in all_groups)
    assets_size = sum(asset.size for asset in lock.assets)
    download_size = sum(file.size for file in files if not build.downloader.has(file.sha256))
    new_layers = _new_layer_sizes(build, all_groups)

    needs = [(cache.root, download_size + sum(new_layers))]
    needs += build.engine.space_needed(new_layers, installed_size + assets_size, cache.root)
    is_unpacked_to_test = build.is_across or not build.options.image
    if build.engine.holds_images and is_unpacked_to_test:
        needs.append((cache.root, installed_size))
    if build.options.packing:
        needs.append((build.options.out, sum(group.size for group in all_groups) + assets_size))
    _require_free(needs)


def _installed_size(group: LayerGroup) -> float:
    is_conda = isinstance(group.packages[0], CondaPackage)
    return group.size * (_CONDA_GROWTH if is_conda else _WHEEL_GROWTH)


def _new_layer_sizes(build: Build, all_groups: Sequence[LayerGroup]) -> list[float]:
    """Estimate the size of each layer that the cache does not have yet."""
    lock, cache = build.lock, build.cache
    sizes = []
    for group in all_groups:
        if not cache.has(TREES, group_key(group, lock)):
            sizes.append(_installed_size(group))
    sizes += new_asset_layers(lock, cache)
    if lock.dev.parts and not cache.has(unpack.KIND, unpack.toolchain_key(lock)):
        sizes.append(_CONDA_GROWTH * sum(package.size for package in lock.toolchain.conda))
    return sizes


def _require_free(needs: Iterable[tuple[Path, float]]) -> None:
    """Add up the bytes that the folders need on each disk, and raise if a disk has too few."""
    folder_on_disk: dict[int, Path] = {}
    needed: dict[int, float] = defaultdict(float)
    for folder, size in needs:
        existing = folder.absolute()
        while not existing.exists():
            existing = existing.parent
        disk = existing.stat().st_dev
        folder_on_disk.setdefault(disk, existing)
        needed[disk] += size
    for disk, folder in folder_on_disk.items():
        free = shutil.disk_usage(folder).free
        if free < needed[disk]:
            raise EnvbuildError(
                f"the build needs about {human_size(needed[disk])} on the disk of {folder}, "
                f"which has {human_size(free)} free",
                "Free some space (`envbuild cache prune --all`), or move ENVBUILD_CACHE or --out.",
            )
