"""Choose the compilers that stay in the environment: all for `dev`, or what its packages call."""

from collections.abc import Mapping
from typing import get_args

from envbuild.core.platform import Platform
from envbuild.knowledge.catalog.entries import KnownPackage
from envbuild.knowledge.compat.builds import TorchBuild
from envbuild.knowledge.compat.cuda import toolkit
from envbuild.knowledge.compat.versions import leading
from envbuild.lock.model import CUDA_PARTS, DevPart
from envbuild.solve.plan.compilers import nvcc_of
from envbuild.solve.plan.model import DevPlan
from envbuild.solve.recipe.model import Recipe

# torch runs `which` to find its compiler, and a cluster's node may lack even that.
_SHELL = ("curl", "git", "less", "make", "procps-ng", "which")
# CUDA's headers beyond those that torch's own include. Debian's toolkit has them all.
_HEADERS = ("cuda-nvrtc-dev", "cuda-profiler-api", "libcufft-dev")
# The parts that a part cannot work without.
_NEEDS: Mapping[DevPart, tuple[DevPart, ...]] = {
    "c++": ("c",),
    "nvcc": ("c", "c++", "cuda-headers"),
}


def _parts_by_user(
    recipe: Recipe, build: TorchBuild, entries: Mapping[str, KnownPackage]
) -> dict[str, set[DevPart]]:
    """Return the parts that each package runs, or else all parts for `dev: true`."""
    asked = {name: entry.compiles_at_run_time for name, entry in sorted(entries.items())}
    if recipe.dev:
        asked = {"`dev: true`": get_args(DevPart)}
    by_user = {}
    for name, parts in asked.items():
        usable = set(parts) if build.cuda else set(parts) - CUDA_PARTS
        if usable:
            by_user[name] = usable
    return by_user


def plan_dev(recipe: Recipe, build: TorchBuild, entries: Mapping[str, KnownPackage]) -> DevPlan:
    """Choose the parts. `entries` are the catalog's for the recipe's packages and their needs."""
    by_user = _parts_by_user(recipe, build, entries)
    wanted: set[DevPart] = set()
    for parts in by_user.values():
        for part in parts:
            wanted.update((part, *_NEEDS.get(part, ())))

    nvcc, obstacle = nvcc_of(recipe, build), ""
    if wanted and build.platform is Platform.AARCH64:
        obstacle = (
            f"the environment would need compilers for {', '.join(by_user)}, "
            "and envbuild puts none into an environment for ARM"
        )
        wanted.clear()
    elif wanted and recipe.toolchain:
        obstacle = (
            f"the environment would need compilers for {', '.join(by_user)}, "
            f"and those of the image {recipe.toolchain} cannot be taken out of it"
        )
        wanted.clear()
    elif wanted & CUDA_PARTS and not nvcc:
        cuda_users = [name for name, parts in by_user.items() if parts & CUDA_PARTS]
        obstacle = (
            f"the environment would need CUDA's toolkit for {', '.join(cuda_users)}, "
            f"and no package of nvcc {build.cuda} is known"
        )
        wanted -= CUDA_PARTS

    headers: tuple[str, ...] = ()
    if wanted & CUDA_PARTS and nvcc and not toolkit(nvcc).debian:
        headers = (f"cuda-version {leading(nvcc, 2)}.*", *_HEADERS)
    return DevPlan(
        parts=tuple(part for part in get_args(DevPart) if part in wanted),
        shell=tuple(name for name in _SHELL if recipe.dev and name not in recipe.conda),
        headers=headers,
        obstacle=obstacle,
    )
