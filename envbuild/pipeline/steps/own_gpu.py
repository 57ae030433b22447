"""Tell whether the build machine's own GPU can run what is built for other machines."""

import os
from collections.abc import Sequence

from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.events import warn
from envbuild.core.target import Target
from envbuild.engine.nvidia import LocalGpu, local_gpus
from envbuild.knowledge.compat.cuda import driver_meets, lowest_driver
from envbuild.knowledge.compat.gpus import find_gpu
from envbuild.knowledge.compat.machine_code import runs_on
from envbuild.pipeline.build import Build


def warn_of_unusable_gpu(build: Build) -> str:
    """Say why the GPU checks will be skipped here, and return that reason, if there is one."""
    cuda = build.lock.torch.cuda
    if build.is_across and build.options.require_gpu:
        fix = "Drop --require-gpu, and run `envbuild smoke` on a machine that the recipe is for."
        raise EnvbuildError("--require-gpu, but an emulated ARM program cannot use a GPU", fix)
    gpu = _first_visible(local_gpus()) if cuda and not build.is_across else None
    if not cuda or not gpu:
        return ""
    reason = _why_unusable(gpu, cuda, build.target)
    if reason and build.options.require_gpu:
        fix = "Drop --require-gpu, and run `envbuild smoke` on a machine that the recipe is for."
        raise EnvbuildError(f"--require-gpu, but {reason}", fix)
    if reason:
        warn(f"{reason}, so the GPU checks will be skipped")
    return reason


def _capability(gpu: LocalGpu) -> int:
    """Return the compute capability, as in 86, or 0 if neither driver nor tables know it."""
    try:
        return gpu.identify().sm
    except InputError:
        return 0


def _first_visible(gpus: Sequence[LocalGpu]) -> LocalGpu | None:
    """Return the GPU that the checks would run on."""
    if os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        # CUDA counts from the fastest GPU, which is the newest as a rule.
        gpus = sorted(gpus, key=_capability, reverse=True)
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
    if chosen.startswith(("GPU-", "MIG-")):  # a UUID, which the list of GPUs does not have
        chosen = "0"
    if chosen.isdecimal() and int(chosen) < len(gpus):
        return gpus[int(chosen)]
    return None


def _why_unusable(gpu: LocalGpu, cuda: str, target: Target) -> str:
    """Say why this GPU cannot run the environment, or return "" if it can."""
    if not driver_meets(gpu.driver, lowest_driver(cuda)):
        return f"this machine's driver, {gpu.driver}, is too old for CUDA {cuda}"
    sm = _capability(gpu)
    if not sm or _has_code_for(sm, target):
        return ""
    return f"this machine's GPU, {gpu.name} (sm_{sm}), is not among the recipe's `gpus`"


def _has_code_for(sm: int, target: Target) -> bool:
    """Return whether the environment's kernels run on a GPU of this compute capability."""
    if target.slim_for:
        return sm in target.slim_for
    # With --allow-ptx, a GPU of the recipe may have no machine code of its own.
    if any(find_gpu(name).sm == sm for name in target.gpus):
        return True
    for architecture in target.architectures:
        compiled_for = int(architecture.removesuffix("+PTX").replace(".", ""))
        if runs_on(compiled_for, sm):
            return True
    return False
