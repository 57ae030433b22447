"""Choose the compilers, and the architectures to compile for."""

from collections.abc import Sequence

from envbuild.core.platform import PLATFORM
from envbuild.knowledge.compat.builds import TorchBuild
from envbuild.knowledge.compat.cuda import compilable, nvcc_for, toolkit
from envbuild.knowledge.compat.gpus import Gpu
from envbuild.knowledge.compat.machine_code import runs_on
from envbuild.knowledge.compat.versions import leading, numbers
from envbuild.solve.plan.model import ToolchainPlan
from envbuild.solve.recipe.model import Recipe

_BUILD_TOOLS = ("ninja", "ccache")
# torch's own headers include those of these four libraries.
_CUDA_PARTS = (
    *("cuda-cudart-dev", "cuda-cccl", "cuda-cuobjdump"),
    *("libcublas-dev", "libcusparse-dev", "libcusolver-dev", "libcurand-dev"),
)


def nvcc_of(recipe: Recipe, build: TorchBuild) -> str | None:
    """Return the version of nvcc for this recipe. A toolchain image is assumed to match torch."""
    if not build.cuda:
        return None
    return recipe.nvcc or (build.cuda if recipe.toolchain else nvcc_for(build.cuda))


def gcc_of(recipe: Recipe, build: TorchBuild) -> int:
    """Return the major version of gcc: the recipe's, or the one that suits nvcc or torch."""
    if recipe.gcc:
        return recipe.gcc
    if build.cuda:
        return toolkit(nvcc_of(recipe, build) or build.cuda).gcc
    return 11 if numbers(build.torch) < (2, 7) else 13


def plan_toolchain(
    recipe: Recipe, build: TorchBuild, extra_packages: Sequence[str], *, compiles_cuda: bool
) -> ToolchainPlan:
    """Choose the compilers' packages. `extra_packages` are those that some source needs too."""
    nvcc, helpers = nvcc_of(recipe, build), (*_BUILD_TOOLS, *extra_packages)
    if recipe.toolchain:
        return ToolchainPlan(helpers, nvcc=nvcc, image=recipe.toolchain)
    # Compile against a glibc no newer than torch's, so that extensions run wherever torch does.
    sysroot = "2.28" if numbers(build.glibc) >= (2, 28) else "2.17"
    conda = (
        f"gxx_{PLATFORM.name} {gcc_of(recipe, build)}.*",
        f"sysroot_{PLATFORM.name} {sysroot}.*",
        *helpers,
    )
    if not (nvcc and compiles_cuda):
        return ToolchainPlan(conda)
    if debian := toolkit(nvcc).debian:
        return ToolchainPlan(conda, debian, nvcc)
    release = f"{leading(nvcc, 2)}.*"
    parts = (f"cuda-version {release}", f"cuda-nvcc {release}", *_CUDA_PARTS)
    return ToolchainPlan((*conda, *parts), nvcc=nvcc)


def cuda_runtime(build: TorchBuild, nvcc: str, extra_packages: Sequence[str] = ()) -> list[str]:
    """Return conda's CUDA libraries, for a torch whose own copies no extension can load.

    Older wheels hold them only under hashed names, such as libcudart-a7b20f20.so.11.0. The
    toolchain's `extra_packages` show what else the sources link.
    """
    fixed_in = {"pytorch": (2, 2), "pypi": (1, 13)}.get(build.source)
    if not fixed_in or numbers(build.torch) >= fixed_in:
        return []
    release = f"{leading(nvcc, 2)}.*"
    if numbers(nvcc) < (12,):
        return [f"cudatoolkit {release}"]  # it has them all
    linked = [name for name in ("cuda-nvrtc", "libcusolver") if f"{name}-dev" in extra_packages]
    # cuda-cudart holds the others to its own CUDA release.
    return [f"cuda-cudart {release}", *linked]


def plan_architectures(
    nvcc: str | None, build: TorchBuild, gpus: tuple[Gpu, ...]
) -> tuple[str, ...]:
    """Choose the closest machine code for each GPU, and PTX for later ones.

    With no GPU that nvcc can compile for, choose the architectures of torch itself.
    """
    if not build.cuda:
        return ()
    nvcc = nvcc or build.cuda
    available = compilable(build.torch, nvcc) or toolkit(nvcc).sm
    chosen = set()
    for gpu in gpus:
        if running := [sm for sm in available if runs_on(sm, gpu.sm)]:
            chosen.add(max(running))
    if not chosen:
        chosen = set(build.machine_code).intersection(available) or {available[-1]}
    *older, newest = (f"{sm // 10}.{sm % 10}" for sm in sorted(chosen))
    return (*older, f"{newest}+PTX")
