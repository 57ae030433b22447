"""Check that this host can build and run environments."""

import os
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path

from envbuild.core.errors import InputError
from envbuild.core.files import human_size
from envbuild.core.platform import PLATFORM
from envbuild.engine.nvidia import DriverAnswer, LocalGpu, ask_nvidia_smi
from envbuild.knowledge.compat.cuda import driver_meets, first_toolkit, toolkits
from envbuild.store.place import cache_root
from envbuild.verify.doctor.containers import check_docker
from envbuild.verify.doctor.loader import check_library_path, check_preload
from envbuild.verify.doctor.logs import explain
from envbuild.verify.doctor.model import HostCheck

# Roughly what a first `make` takes: downloads, layers, staging and the bundle.
_CPU_RECIPE = 6e9
_CUDA_RECIPE = 30e9


def check_host() -> tuple[HostCheck, ...]:
    answer = ask_nvidia_smi()
    return (
        _check_system(),
        _check_driver(answer),
        *_check_gpus(answer.gpus if answer else ()),
        *check_docker(has_gpu=bool(answer and answer.gpus)),
        _check_disk(),
        *check_library_path(os.environ.get("LD_LIBRARY_PATH", "")),
        *check_preload(os.environ.get("LD_PRELOAD", "")),
    )


def _check_system() -> HostCheck:
    system = f"{platform.system()} {platform.machine()}"
    wanted = f"Linux {PLATFORM.machine}"
    if system == wanted:
        return HostCheck(
            "system", "passed", f"{system}, {' '.join(platform.libc_ver())}".strip(", ")
        )
    fix = f"check, init, scan, port and doctor work here. Run `make` on {wanted}; WSL 2 will do."
    return HostCheck("system", "warning", f"{system}; environments are for {wanted}", fix)


def _check_driver(answer: DriverAnswer | None) -> HostCheck:
    if answer is None:
        reason = "no nvidia-smi; building needs no driver, and GPU checks will be skipped"
        return HostCheck("driver", "skipped", reason)
    if answer.complaint:
        known = explain(answer.complaint)
        mismatch = known and known[0].code == "driver-mismatch"
        fix = known[0].fix if mismatch else "Reinstall NVIDIA's driver and reboot; see also dmesg."
        return HostCheck("driver", "failed", f"nvidia-smi fails: {answer.complaint}", fix)
    driver = answer.gpus[0].driver
    runs = [row.version for row in toolkits() if driver_meets(driver, row.lowest_driver)]
    compiles = [row.version for row in toolkits() if driver_meets(driver, row.driver)]
    if not runs:
        reason = f"{driver} is too old for CUDA {toolkits()[0].version}"
        return HostCheck(
            "driver", "failed", reason, f"Update it to {toolkits()[0].driver} or later."
        )
    ptx = f", PTX up to CUDA {compiles[-1]}" if compiles else ""
    return HostCheck("driver", "passed", f"{driver}: machine code up to CUDA {runs[-1]}{ptx}")


def _check_gpus(gpus: tuple[LocalGpu, ...]) -> Iterator[HostCheck]:
    if not gpus:
        yield HostCheck("gpu", "skipped", "none found")
        return
    for gpu in dict.fromkeys(gpus):
        counted = f"{gpus.count(gpu)} x {gpu.name}"
        try:
            sm = gpu.identify().sm
        except InputError as error:
            yield HostCheck("gpu", "warning", f"{counted}: {error.cause}", error.fix)
            continue
        toolkit = first_toolkit(sm)
        known = (
            f", known from CUDA {toolkit.version}" if toolkit and toolkit != toolkits()[0] else ""
        )
        yield HostCheck("gpu", "passed", f"{counted}: sm_{sm}{known}")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    first = (visible or "").partition(",")[0].strip()
    by_name = first.startswith(("GPU-", "MIG-"))
    if visible is not None and not by_name and first not in map(str, range(len(gpus))):
        reason = f"CUDA_VISIBLE_DEVICES={visible!r} hides every GPU"
        yield HostCheck("gpu", "warning", reason, "Unset it, or count the GPUs from 0.")


def _check_disk() -> HostCheck:
    if platform.system() != "Linux":
        return HostCheck("disk", "skipped", "nothing is built on this system")
    cache = cache_root()
    folder = next(path for path in (cache, *cache.parents) if os.path.exists(path))
    return judge_disk(cache, shutil.disk_usage(folder).free, _is_writable(folder))


def _is_writable(folder: Path) -> bool:
    return folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)


def judge_disk(cache: Path, free: int, writable: bool) -> HostCheck:
    if not writable:
        fix = "Point ENVBUILD_CACHE at a folder of your own."
        return HostCheck("disk", "failed", f"the cache, {cache}, cannot be written", fix)
    reason = f"{human_size(free)} free for the cache, {cache}"
    if free >= _CUDA_RECIPE:
        return HostCheck("disk", "passed", reason)
    fix = (
        f"A first build takes about {human_size(_CPU_RECIPE)} for the CPU and "
        f"{human_size(_CUDA_RECIPE)} for CUDA. Run `envbuild cache prune`, or move ENVBUILD_CACHE."
    )
    return HostCheck("disk", "warning" if free >= _CPU_RECIPE else "failed", reason, fix)
