"""Choose the compilers that stay in the environment: all for `dev`, or what its packages call."""

from collections.abc import Mapping
from typing import get_args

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
# Beside those that torch's own headers include. Debian's toolkit has them all.
_HEADERS = ("cuda-nvrtc-dev", "cuda-profiler-api", "libcufft-dev")
_NEEDS: Mapping[DevPart, tuple[DevPart, ...]] = {
    "c++": ("c",),
    "nvcc": ("c", "c++", "cuda-headers"),
}


def plan_dev(recipe: Recipe, build: TorchBuild, known: Mapping[str, KnownPackage]) -> DevPlan:
    """`known` are the entries of the recipe's packages and of those that they require."""
    callers = {name: entry.compiles_at_run_time for name, entry in sorted(known.items())}
    if recipe.dev:
        callers = {"`dev: true`": get_args(DevPart)}
    able = [part for part in get_args(DevPart) if build.cuda or part not in CUDA_PARTS]
    callers = {name: own for name in callers if (own := tuple(set(callers[name]) & set(able)))}
    wanted = {
        need for own in callers.values() for one in own for need in (one, *_NEEDS.get(one, ()))
    }
    nvcc, obstacle = nvcc_of(recipe, build), ""
    if wanted and recipe.toolchain:
        obstacle = (
            f"the environment would need compilers for {', '.join(callers)}, "
            f"and those of the image {recipe.toolchain} cannot be taken out of it"
        )
        wanted.clear()
    elif wanted & CUDA_PARTS and not nvcc:
        names = (name for name, own in callers.items() if CUDA_PARTS.intersection(own))
        obstacle = (
            f"the environment would need CUDA's toolkit for {', '.join(names)}, "
            f"and no package of nvcc {build.cuda} is known"
        )
        wanted -= CUDA_PARTS
    from_conda = nvcc if wanted & CUDA_PARTS and nvcc and not toolkit(nvcc).debian else None
    return DevPlan(
        parts=tuple(part for part in able if part in wanted),
        shell=tuple(name for name in _SHELL if recipe.dev and name not in recipe.conda),
        headers=(f"cuda-version {leading(from_conda, 2)}.*", *_HEADERS) if from_conda else (),
        obstacle=obstacle,
    )
