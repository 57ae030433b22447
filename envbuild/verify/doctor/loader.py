"""Find what LD_LIBRARY_PATH and LD_PRELOAD would put ahead of an environment's own libraries."""

import os
import re

from envbuild.verify.doctor.model import HostCheck

_LIBRARY_PATH = "LD_LIBRARY_PATH"
_PRELOAD = "LD_PRELOAD"
_HARMLESS = "holds no library that an environment brings"
# Libraries of which an environment has its own copy.
_ENVIRONMENT_LIBRARY = re.compile(
    r"lib(cudart|cublas(Lt)?|cudnn|cusparse|cusolver|cufft|curand|nvrtc|nvJitLink|nccl"
    r"|torch|torch_cpu|c10|stdc\+\+|mkl_core)\.so[\d.]*"
)


def check_library_path(value: str) -> list[HostCheck]:
    """Return a check for each harmful folder in LD_LIBRARY_PATH, or else one that passed."""
    if not value:
        return [HostCheck(_LIBRARY_PATH, "passed", "not set")]
    problems = []
    for folder in dict.fromkeys(value.split(":")):
        problem = _check_folder(folder or ".")  # an empty entry means the current folder
        if problem:
            problems.append(problem)
    return problems or [HostCheck(_LIBRARY_PATH, "passed", _HARMLESS)]


def _check_folder(folder: str) -> HostCheck | None:
    """Return what is wrong with having this folder on the path, if anything is."""
    files = _names_in(folder)
    basename = os.path.basename(folder.rstrip("/"))
    if "libcuda.so.1" in files and basename == "stubs":
        reason = f"{folder} holds a stub of the driver, for linking only: it finds no GPU"
        return HostCheck(_LIBRARY_PATH, "failed", reason, "Take it off the path.")
    if "libcuda.so.1" in files and basename == "compat":
        reason = f"{folder} replaces the driver's library, which only data-centre GPUs allow"
        fix = "Take it off the path, unless the host's driver is older than it."
        return HostCheck(_LIBRARY_PATH, "warning", reason, fix)
    hidden = {file.split(".")[0] for file in files if _ENVIRONMENT_LIBRARY.fullmatch(file)}
    if hidden:
        reason = f"{folder} can hide an environment's own {', '.join(sorted(hidden))}"
        fix = "Take it off the path, or work inside `envbuild run`."
        return HostCheck(_LIBRARY_PATH, "warning", reason, fix)
    return None


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def check_preload(value: str) -> list[HostCheck]:
    """Return a check for each harmful library in LD_PRELOAD, or else one that passed."""
    libraries = value.replace(":", " ").split()
    if not libraries:
        return [HostCheck(_PRELOAD, "passed", "not set")]
    problems = []
    for library in libraries:
        # The loader searches for a bare name, and expands words such as $LIB.
        is_plain_path = library.startswith("/") and "$" not in library
        if is_plain_path and not os.path.exists(library):
            reason = f"{library} does not exist"
        elif _ENVIRONMENT_LIBRARY.fullmatch(os.path.basename(library)):
            reason = f"{library} takes the place of every environment's own copy"
        else:
            continue
        problems.append(HostCheck(_PRELOAD, "warning", reason, "Remove it."))
    return problems or [HostCheck(_PRELOAD, "passed", _HARMLESS)]
