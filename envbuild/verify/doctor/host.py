"""Check that this host can build and run environments."""

import os
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path

from envbuild.core.errors import InputError
from envbuild.core.files import human_size
from envbuild.core.platform import Platform, platform_of
from envbuild.engine.nvidia import DriverAnswer, LocalGpu, ask_nvidia_smi
from envbuild.knowledge.compat.cuda import driver_meets, first_toolkit, toolkits
from envbuild.store.place import cache_root
from envbuild.verify.doctor.containers import check_docker
from envbuild.verify.doctor.loader import check_library_path, check_preload
from envbuild.verify.doctor.logs import explain
from envbuild.verify.doctor.model import HostCheck

# Roughly what a first `make` takes: downloads, layers, staging and the bundle.
_CPU_RECIPE_BYTES = 6e9
_CUDA_RECIPE_BYTES = 30e9


def check_host() -> tuple[HostCheck, ...]:
    """Run every check of this host."""
    answer = ask_nvidia_smi()
    gpus = answer.gpus if answer else ()
    return (
        _check_system(),
        _check_driver(answer),
        *_check_gpus(gpus),
        *check_docker(has_gpu=bool(gpus)),
        _check_disk(),
        *check_library_path(os.environ.get("LD_LIBRARY_PATH", "")),
        *check_preload(os.environ.get("LD_PRELOAD", "")),
    )


def _check_system() -> HostCheck:
    system = f"{platform.system()} {platform.machine()}"
    wanted = "Linux " + " or ".join(one.machine for one in Platform)
    if platform.system() == "Linux" and platform_of(platform.machine()):
        libc = " ".join(platform.libc_ver()).strip()
        return HostCheck("system", "passed", f"{system}, {libc}" if libc else system)
    fix = f"check, init, scan, port and doctor work here. Run `make` on {wanted}; WSL 2 will do."
    return HostCheck("system", "warning", f"{system}; environments are for {wanted}", fix)


def _check_driver(answer: DriverAnswer | None) -> HostCheck:
    """Say up to which CUDA the driver runs machine code, and up to which it compiles PTX."""
    if answer is None:
        reason = "no nvidia-smi; building needs no driver, and GPU checks will be skipped"
        return HostCheck("driver", "skipped", reason)
    if answer.complaint:
        fix = "Reinstall NVIDIA's driver and reboot; see also dmesg."
        findings = explain(answer.complaint)
        if findings and findings[0].code == "driver-mismatch":
            fix = findings[0].fix
        return HostCheck("driver", "failed", f"nvidia-smi fails: {answer.complaint}", fix)
    driver = answer.gpus[0].driver
    runs = [row.version for row in toolkits() if driver_meets(driver, row.lowest_driver)]
    compiles = [row.version for row in toolkits() if driver_meets(driver, row.driver)]
    if not runs:
        oldest = toolkits()[0]
        reason = f"{driver} is too old for CUDA {oldest.version}"
        return HostCheck("driver", "failed", reason, f"Update it to {oldest.driver} or later.")
    reason = f"{driver}: machine code up to CUDA {runs[-1]}"
    if compiles:
        reason += f", PTX up to CUDA {compiles[-1]}"
    return HostCheck("driver", "passed", reason)


def _check_gpus(gpus: tuple[LocalGpu, ...]) -> Iterator[HostCheck]:
    """Yield a check for each model of GPU, and a warning if the user's settings hide them all."""
    if not gpus:
        yield HostCheck("gpu", "skipped", "none found")
        return
    for gpu in dict.fromkeys(gpus):
        yield _check_model(gpu, gpus.count(gpu))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and _hides_every_gpu(visible, len(gpus)):
        reason = f"CUDA_VISIBLE_DEVICES={visible!r} hides every GPU"
        yield HostCheck("gpu", "warning", reason, "Unset it, or count the GPUs from 0.")


def _check_model(gpu: LocalGpu, count: int) -> HostCheck:
    label = f"{count} x {gpu.name}"
    try:
        sm = gpu.identify().sm
    except InputError as error:
        return HostCheck("gpu", "warning", f"{label}: {error.cause}", error.fix)
    reason = f"{label}: sm_{sm}"
    toolkit = first_toolkit(sm)
    if toolkit and toolkit != toolkits()[0]:
        reason += f", known from CUDA {toolkit.version}"
    return HostCheck("gpu", "passed", reason)


def _hides_every_gpu(visible_devices: str, gpu_count: int) -> bool:
    """Return whether the list's first entry names no GPU. CUDA stops reading at such an entry."""
    first = visible_devices.partition(",")[0].strip()
    indices = [str(index) for index in range(gpu_count)]
    return first not in indices and not first.startswith(("GPU-", "MIG-"))


def _check_disk() -> HostCheck:
    if platform.system() != "Linux":
        return HostCheck("disk", "skipped", "nothing is built on this system")
    cache = cache_root()
    # The cache is made on first use, so judge the nearest folder that exists.
    folder = next(path for path in (cache, *cache.parents) if os.path.exists(path))
    is_writable = folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)
    return judge_disk(cache, shutil.disk_usage(folder).free, is_writable)


def judge_disk(cache: Path, free: int, writable: bool) -> HostCheck:
    """Judge whether the cache's disk, with this many free bytes, has room for a first build."""
    if not writable:
        fix = "Point ENVBUILD_CACHE at a folder of your own."
        return HostCheck("disk", "failed", f"the cache, {cache}, cannot be written", fix)
    reason = f"{human_size(free)} free for the cache, {cache}"
    if free >= _CUDA_RECIPE_BYTES:
        return HostCheck("disk", "passed", reason)
    fix = (
        f"A first build takes about {human_size(_CPU_RECIPE_BYTES)} for the CPU and "
        f"{human_size(_CUDA_RECIPE_BYTES)} for CUDA. "
        "Run `envbuild cache prune`, or move ENVBUILD_CACHE."
    )
    return HostCheck("disk", "warning" if free >= _CPU_RECIPE_BYTES else "failed", reason, fix)
