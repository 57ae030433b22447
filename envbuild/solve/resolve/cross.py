"""Pin what an ARM environment needs on the machine that builds it."""

from collections.abc import Sequence

from envbuild.lock.model import CondaPackage, CrossTools, IndexFile
from envbuild.solve.plan.model import Plan
from envbuild.solve.resolve.debian import DebianSuite
from envbuild.solve.resolve.pip import PipRequest, PipSolver
from envbuild.store.downloads import Downloader

# nvcc's wheel asks for it, but the environment's own is the one to compile against.
_CUDA_RUNTIME = "nvidia-cuda-runtime"


def lock_nvcc_wheels(plan: Plan, downloader: Downloader) -> tuple[IndexFile, ...]:
    """Pin the wheels of nvcc, if it comes from pip's index. `as_of` does not hold for them."""
    if not plan.toolchain.wheels:
        return ()
    solver = PipSolver(downloader, plan.python, plan.glibc, plan.toolchain.builder)
    question = PipRequest(plan.toolchain.wheels, excluded=[_CUDA_RUNTIME], only_binary=[":all:"])
    return tuple(solver.solve(question))


def lock_cross_tools(
    plan: Plan, downloader: Downloader, micromamba: CondaPackage, compilers: Sequence[CondaPackage]
) -> CrossTools:
    """Pin qemu, and put it together with the builder's micromamba and its compilers' Python."""
    python = next(package for package in compilers if package.name == "python")
    qemu = DebianSuite(downloader, plan.platform).emulator()
    return CrossTools(micromamba=micromamba, python=python, qemu=qemu)
