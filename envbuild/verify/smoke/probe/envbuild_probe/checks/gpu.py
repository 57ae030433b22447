"""Check whether torch can use this machine's GPU."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import warnings
from dataclasses import dataclass

from ..model import Failed, Outcome, Skipped, expect, expect_close

# WSL and Kubernetes mount the driver's programs where PATH may not reach.
MOUNTED_PROGRAMS = "/usr/lib/wsl/lib:/usr/local/nvidia/bin"
NVIDIA_SMI_SECONDS = 30


@dataclass(frozen=True)
class Machine:
    """The caller knows this of the machine, and a container cannot see it for itself."""

    # The name of a GPU that the machine has.
    gpu: str = ""
    # Why the GPU is not to be tried.
    skip_reason: str = ""


def _listed_gpu() -> str:
    """Return the name of the first GPU that nvidia-smi lists, or an empty string."""
    program = shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path=MOUNTED_PROGRAMS)
    if not program:
        return ""
    try:
        output = subprocess.check_output(
            [program, "--query-gpu=name,driver_version", "--format=csv,noheader"],
            stderr=subprocess.DEVNULL,
            timeout=NVIDIA_SMI_SECONDS,
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    row = re.search(r"^\s*(\S.*?) *, *\d+\.\d", output.decode(errors="replace"), re.MULTILINE)
    return row[1] if row else ""


def _without_gpu(machine: Machine, warning: str) -> Exception:
    """Return a failure if the machine has a GPU that the user has not hidden, else a skip."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    reason = "torch sees no GPU"
    if warning:  # such as a driver that is too old
        reason += f" ({warning.split('. ')[0]})"
    elif visible is not None:
        reason += f" (CUDA_VISIBLE_DEVICES is {visible!r})"
    is_hidden = visible is not None and not re.match(r"\d|GPU-|MIG-", visible)
    if is_hidden:
        return Skipped(reason)
    name = machine.gpu or _listed_gpu()
    if not name:
        return Skipped(reason)
    return Failed(
        f"this machine has {name}, but {reason}\n"
        "fix: `envbuild doctor` says why. To go on without the GPU, set CUDA_VISIBLE_DEVICES to ''."
    )


def check_gpu(slim_for: list[str], machine: Machine, device: str) -> Outcome:
    """Check that torch sees a GPU, that the environment has code for it, and that it computes."""
    import torch

    if not torch.version.cuda:
        raise Skipped("torch is built for the CPU only")
    if machine.skip_reason:
        raise Skipped(machine.skip_reason)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        available = torch.cuda.is_available()
    if not available:
        raise _without_gpu(machine, str(caught[0].message) if caught else "")
    sm = "sm_{}{}".format(*torch.cuda.get_device_capability())
    expect(
        sm in slim_for or not slim_for,
        f"this environment was made with `slim: true`, and has code only for {' '.join(slim_for)}. "
        f"This GPU is {sm}: add it to `gpus` in the recipe, and make the environment again",
    )
    expect_close("a sum on the GPU", (torch.ones(4, device=device) + 1).sum(), 8)
    name, count = torch.cuda.get_device_name(), torch.cuda.device_count()
    data = {"gpu": name, "sm": sm, "count": count}
    return Outcome(reason=f"{name} ({sm}), the first of {count}", data=data)
