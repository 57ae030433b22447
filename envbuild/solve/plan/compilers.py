"""Choose the compilers, and the architectures to compile for."""

from collections.abc import Sequence

from envbuild.core.platform import Platform, this_platform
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


# Each must be of one release, which nvcc's wheel does not ask of the others.
_NVCC_WHEELS = ("nvidia-cuda-nvcc", "nvidia-nvvm", "nvidia-cuda-crt", "nvidia-cuda-cccl")
# conda's packages of CUDA's libraries. For ARM, their headers come with torch's own wheels.
_CUDA_PACKAGES = ("cuda-", "libcu", "libnpp", "libnv")
# The newest gcc that every nvcc 13 takes without the stricter headers of gcc 15.
_GCC_FOR_ARM = 14


def nvcc_of(recipe: Recipe, build: TorchBuild) -> str | None:
    """Return the version of nvcc for this recipe. A toolchain image is assumed to match torch."""
    if not build.cuda:
        return None
    return recipe.nvcc or (build.cuda if recipe.toolchain else nvcc_for(build.cuda))


def gcc_of(recipe: Recipe, build: TorchBuild) -> int:
    """Return the major version of gcc: the recipe's, or the one that suits nvcc or torch."""
    if recipe.gcc:
        return recipe.gcc
    if build.platform is Platform.AARCH64:
        return _GCC_FOR_ARM
    if build.cuda:
        return toolkit(nvcc_of(recipe, build) or build.cuda).gcc
    return 11 if numbers(build.torch) < (2, 7) else 13


def plan_toolchain(
    recipe: Recipe,
    build: TorchBuild,
    python: str,
    extra_packages: Sequence[str],
    *,
    compiles_cuda: bool,
) -> ToolchainPlan:
    """Choose the compilers' packages. `extra_packages` are those that some source needs too."""
    nvcc, helpers = nvcc_of(recipe, build), (*_BUILD_TOOLS, *extra_packages)
    is_arm = build.platform is Platform.AARCH64
    builder = this_platform() if is_arm else Platform.X86_64
    if is_arm:
        helpers = tuple(name for name in helpers if not name.startswith(_CUDA_PACKAGES))
    if builder is not build.platform:  # envbuild's own wrappers of the compilers run on it
        helpers += (f"python {python}.*",)
    if recipe.toolchain:
        return ToolchainPlan(helpers, nvcc=nvcc, image=recipe.toolchain, builder=builder)
    # Compile against a glibc no newer than torch's, so that extensions run wherever torch does.
    sysroot = "2.28" if numbers(build.glibc) >= (2, 28) else "2.17"
    conda = (
        f"gxx_{build.platform} {gcc_of(recipe, build)}.*",
        f"sysroot_{build.platform} {sysroot}.*",
        *helpers,
    )
    if not (nvcc and compiles_cuda):
        return ToolchainPlan(conda, builder=builder)
    release = f"{leading(nvcc, 2)}.*"
    if is_arm:
        wheels = tuple(f"{name}=={release}" for name in _NVCC_WHEELS)
        return ToolchainPlan(conda, nvcc=nvcc, wheels=wheels, builder=builder)
    if debian := toolkit(nvcc).debian:
        return ToolchainPlan(conda, debian, nvcc)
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
