"""Ask nvidia-smi about the driver and the GPUs."""

import re
import shutil
from dataclasses import dataclass
from subprocess import TimeoutExpired

from envbuild.core.errors import InputError
from envbuild.core.processes import Finished, run_program
from envbuild.knowledge.compat.gpus import Gpu, find_gpu

_TIMEOUT = 30
# WSL and Kubernetes mount the driver's programs where PATH may not reach.
_MOUNTED = "/usr/lib/wsl/lib:/usr/local/nvidia/bin"
# A line of the answer: name, driver version and, if it is known, compute capability.
_ROW = re.compile(
    r"^\s*(\S.*?) *, *(\d+(?:\.\d+)+)(?: *, *(?:(\d+\.\d)|[^,\n]*))?\s*$", re.MULTILINE
)


@dataclass(frozen=True)
class LocalGpu:
    """A GPU of this machine, as nvidia-smi lists it."""

    name: str
    driver: str
    # As in 8.6; empty where nvidia-smi does not tell.
    capability: str = ""

    def identify(self) -> Gpu:
        """Look up this GPU in envbuild's table.

        Go by its name, unless that is unknown or contradicts the capability that the driver gives.
        """
        if not self.capability:
            return find_gpu(self.name)
        by_capability = find_gpu(self.capability)
        try:
            by_name = find_gpu(self.name)
        except InputError:
            return by_capability
        return by_name if by_name.sm == by_capability.sm else by_capability


@dataclass(frozen=True)
class DriverAnswer:
    """This holds the GPUs that nvidia-smi listed and, if it failed, its error message."""

    gpus: tuple[LocalGpu, ...] = ()
    complaint: str = ""


def ask_nvidia_smi() -> DriverAnswer | None:
    """Run nvidia-smi and parse its output. Return None if it is not installed."""
    program = shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path=_MOUNTED)
    if program is None:
        return None
    try:
        result = _query(program, "name,driver_version,compute_cap")
        if result.returncode and "compute_cap" in result.stdout:  # branch 470 lacks the field
            result = _query(program, "name,driver_version")
    except TimeoutExpired:
        return DriverAnswer(complaint=f"no answer in {_TIMEOUT} s")
    except OSError as error:
        return DriverAnswer(complaint=str(error.strerror))
    gpus = tuple(LocalGpu(*row) for row in _ROW.findall(result.stdout))
    if gpus and result.returncode == 0:
        return DriverAnswer(gpus)
    complaint = " ".join(_ROW.sub("", result.stdout).split())[:400]
    return DriverAnswer(gpus, complaint or f"no GPU listed, exit code {result.returncode}")


def _query(program: str, fields: str) -> Finished:
    argv = [program, f"--query-gpu={fields}", "--format=csv,noheader"]
    return run_program(argv, timeout=_TIMEOUT, merged=True)


def local_gpus() -> tuple[LocalGpu, ...]:
    """List the GPUs that nvidia-smi shows, or none if it is missing or broken."""
    answer = ask_nvidia_smi()
    return answer.gpus if answer else ()
