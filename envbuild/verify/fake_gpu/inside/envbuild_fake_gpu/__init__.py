"""Show torch a GPU that is really the CPU.

Every tensor stays in ordinary memory. `places` remembers which ones count as being on the GPU,
`operations` sends each call of torch to the CPU and refuses what CUDA would refuse, and the other
modules stand in for the rest of torch's CUDA interface. `activate` imports nothing heavy, so a
process that never imports torch pays nothing.
"""

from __future__ import annotations

import os
import sys
from types import ModuleType

from .hooks import after_import

# torch function modes, which see every call, came with this release.
OLDEST_TORCH = (1, 13)
# It holds the compute capability to show, as in 9.0.
VARIABLE = "ENVBUILD_FAKE_GPU"

# Whether this process's torch has been changed.
is_installed = False


def activate(strict: bool = True) -> None:
    """Fake the GPU from the moment that torch is imported, or at once if it already is.

    A torch that is too old ends the process if `strict`, and is otherwise left as it is.
    """
    # TorchScript and torch.compile would run past the stand-ins, which are Python.
    os.environ["PYTORCH_JIT"] = "0"
    os.environ["TORCHDYNAMO_DISABLE"] = "1"
    after_import("torch", lambda torch: _install(torch, strict))


def _has_function_modes(torch: ModuleType) -> bool:
    major, minor = torch.__version__.split(".")[:2]
    return (int(major), int(minor)) >= OLDEST_TORCH and "overrides" in vars(torch)


def _install(torch: ModuleType, strict: bool) -> None:
    global is_installed
    if strict and not _has_function_modes(torch):
        sys.exit(
            f"error: the fake GPU needs torch 1.13 or later, and this is {torch.__version__}\n"
            "  fix: Name a newer torch in the recipe, or run on a real GPU."
        )
    if is_installed or not _has_function_modes(torch):
        return
    is_installed = True
    from . import checkpoints, cuda_api, kernels, operations, parallel

    for part in (cuda_api, checkpoints, parallel, kernels, operations):
        part.install()
