"""Ask nvidia-smi about the driver and the GPUs."""

import re
import shutil
import subprocess
from dataclasses import dataclass

_PATIENCE = 30
# WSL and Kubernetes mount the driver's programs where PATH may not reach.
_MOUNTED = "/usr/lib/wsl/lib:/usr/local/nvidia/bin"
_ROW = re.compile(r"^\s*(\S.*?)\s*,\s*(\d+(?:\.\d+)+)\s*$", re.MULTILINE)


@dataclass(frozen=True)
class LocalGpu:
    name: str
    driver: str


@dataclass(frozen=True)
class Answer:
    """`complaint` is what nvidia-smi said if it failed."""

    gpus: tuple[LocalGpu, ...] = ()
    complaint: str = ""


def ask_nvidia_smi() -> Answer | None:
    """None if there is no nvidia-smi."""
    program = shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path=_MOUNTED)
    if program is None:
        return None
    try:
        result = subprocess.run(
            [program, "--query-gpu=name,driver_version", "--format=csv,noheader"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=_PATIENCE,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return Answer(complaint=f"no answer in {_PATIENCE} s")
    except OSError as error:
        return Answer(complaint=str(error.strerror))
    gpus = tuple(LocalGpu(*row) for row in _ROW.findall(result.stdout))
    if gpus and result.returncode == 0:
        return Answer(gpus)
    said = " ".join(_ROW.sub("", result.stdout).split())[:400]
    return Answer(gpus, said or f"no GPU listed, exit code {result.returncode}")
