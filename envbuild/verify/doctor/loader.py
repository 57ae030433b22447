"""Find what LD_LIBRARY_PATH and LD_PRELOAD would put ahead of an environment's own libraries."""

import os
import re

from envbuild.verify.doctor.model import HostCheck

_SHADOWING = re.compile(
    r"lib(cudart|cublas(Lt)?|cudnn|cusparse|cusolver|cufft|curand|nvrtc|nvJitLink|nccl"
    r"|torch|torch_cpu|c10|stdc\+\+|mkl_core)\.so[\d.]*"
)


def check_library_path(value: str) -> list[HostCheck]:
    name = "LD_LIBRARY_PATH"
    if not value:
        return [HostCheck(name, "passed", "not set")]
    problems = []
    for folder in dict.fromkeys(value.split(":")):
        files = _files(folder or ".")
        shadowing = sorted({file.split(".")[0] for file in files if _SHADOWING.fullmatch(file)})
        kind = os.path.basename(folder.rstrip("/"))
        has_driver = "libcuda.so.1" in files
        if kind == "stubs" and has_driver:
            reason = f"{folder} holds a stub of the driver, for linking only: it finds no GPU"
            problems.append(HostCheck(name, "failed", reason, "Take it off the path."))
        elif kind == "compat" and has_driver:
            reason = f"{folder} replaces the driver's library, which only data-centre GPUs allow"
            fix = "Take it off the path, unless the host's driver is older than it."
            problems.append(HostCheck(name, "warning", reason, fix))
        elif shadowing:
            reason = f"{folder or '.'} can hide an environment's own {', '.join(shadowing)}"
            fix = "Take it off the path, or work inside `envbuild run`."
            problems.append(HostCheck(name, "warning", reason, fix))
    return problems or [HostCheck(name, "passed", "holds no library that an environment brings")]


def _files(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def check_preload(value: str) -> list[HostCheck]:
    name = "LD_PRELOAD"
    libraries = value.replace(":", " ").split()
    problems = []
    for library in libraries:
        if library.startswith("/") and "$" not in library and not os.path.exists(library):
            problems.append(HostCheck(name, "warning", f"{library} does not exist", "Remove it."))
        elif _SHADOWING.fullmatch(os.path.basename(library)):
            reason = f"{library} takes the place of every environment's own copy"
            problems.append(HostCheck(name, "warning", reason, "Remove it."))
    fine = "holds no library that an environment brings" if libraries else "not set"
    return problems or [HostCheck(name, "passed", fine)]
