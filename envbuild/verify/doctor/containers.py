"""Check Docker, and whether it can give a container the GPUs."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envbuild.verify.doctor.model import HostCheck

_RUNTIME = "gpu runtime"
_HOST_ENGINE = "Until then `make` uses the host engine."


def check_docker(*, has_gpu: bool) -> tuple[HostCheck, HostCheck]:
    """Return the checks of Docker's daemon and of its runtime for GPUs."""
    # Imported late, because Docker's SDK is slow to load.
    from envbuild.engine.daemon import describe, is_rootless

    info = describe()
    if isinstance(info, str):
        return _explain_no_daemon(info), HostCheck(_RUNTIME, "skipped", "Docker is not in use")
    version = str(info.get("ServerVersion"))
    if is_rootless(info):
        version += ", rootless"
    return HostCheck("docker", "passed", version), judge_runtime(info, has_gpu=has_gpu)


def _explain_no_daemon(error: str) -> HostCheck:
    if "Permission denied" in error:
        fix = f"Join the group `docker` and log in again, or use rootless Docker. {_HOST_ENGINE}"
        return HostCheck("docker", "warning", "this user may not use Docker's socket", fix)
    if shutil.which("docker"):
        fix = f"Start it, or check DOCKER_HOST and `docker context ls`. {_HOST_ENGINE}"
        return HostCheck("docker", "warning", "installed, but its daemon does not answer", fix)
    return HostCheck("docker", "skipped", "not found; `make` uses the host engine")


def judge_runtime(info: Mapping[str, Any], *, has_gpu: bool) -> HostCheck:
    """Judge from `docker info` whether a container can use the GPUs, without starting one."""
    if not has_gpu:
        return HostCheck(_RUNTIME, "skipped", "no GPU to give to a container")
    if "nvidia" in (info.get("Runtimes") or ()):
        return HostCheck(_RUNTIME, "passed", "NVIDIA's runtime is registered with Docker")
    if info.get("OperatingSystem") == "Docker Desktop":
        return HostCheck(_RUNTIME, "passed", "Docker Desktop brings its own support for the GPU")
    if str(info.get("DockerRootDir")).startswith("/var/snap/"):
        reason = "Docker comes from snap, and cannot reach NVIDIA's container toolkit"
        return HostCheck(_RUNTIME, "failed", reason, "Install Docker from its own packages.")
    for folder in info.get("CDISpecDirs") or ():
        if any(Path(folder).glob("*nvidia*")):
            return HostCheck(_RUNTIME, "passed", "NVIDIA's CDI specification is installed")
    # Docker's --gpus needs only this program, not a registered runtime.
    if shutil.which("nvidia-container-runtime-hook"):
        return HostCheck(_RUNTIME, "passed", "NVIDIA's container toolkit is installed")
    fix = (
        "Install nvidia-container-toolkit, run `sudo nvidia-ctk runtime configure "
        "--runtime=docker` and restart Docker; or use --engine host."
    )
    return HostCheck(_RUNTIME, "failed", "containers cannot see the GPU: no NVIDIA toolkit", fix)
