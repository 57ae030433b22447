"""Ask nvidia-smi about the driver and the GPUs."""

import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from subprocess import TimeoutExpired

from envbuild.core.errors import InputError
from envbuild.core.processes import Finished, run_program
from envbuild.knowledge.compat.gpus import Gpu, find_gpu

_TIMEOUT = 30
# WSL and Kubernetes mount the driver's programs where PATH may not reach.
_MOUNTED = "/usr/lib/wsl/lib:/usr/local/nvidia/bin"
_ROW = re.compile(
    r"^\s*(\S.*?) *, *(\d+(?:\.\d+)+)(?: *, *(?:(\d+\.\d)|[^,\n]*))?\s*$", re.MULTILINE
)


@dataclass(frozen=True)
class LocalGpu:
    name: str
    driver: str
    # As in 8.6; empty where nvidia-smi does not tell.
    capability: str = ""

    def identify(self) -> Gpu:
        """The known GPU of this name, unless it is unknown or the driver disagrees."""
        if not self.capability:
            return find_gpu(self.name)
        reported = find_gpu(self.capability)
        with suppress(InputError):
            if (named := find_gpu(self.name)).sm == reported.sm:
                return named
        return reported


@dataclass(frozen=True)
class DriverAnswer:
    """`complaint` is what nvidia-smi said if it failed."""

    gpus: tuple[LocalGpu, ...] = ()
    complaint: str = ""


def ask_nvidia_smi() -> DriverAnswer | None:
    """None if there is no nvidia-smi."""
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
    said = " ".join(_ROW.sub("", result.stdout).split())[:400]
    return DriverAnswer(gpus, said or f"no GPU listed, exit code {result.returncode}")


def _query(program: str, fields: str) -> Finished:
    argv = [program, f"--query-gpu={fields}", "--format=csv,noheader"]
    return run_program(argv, timeout=_TIMEOUT, merged=True)


def local_gpus() -> tuple[LocalGpu, ...]:
    """List the GPUs that nvidia-smi shows, or none if it is missing or broken."""
    answer = ask_nvidia_smi()
    return answer.gpus if answer else ()
