"""Run commands in a container, through the docker SDK."""

import os
import re
import threading
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import docker
import requests
from docker.errors import APIError, DockerException
from docker.types import DeviceRequest, LogConfig, Mount
from docker.utils import parse_bytes
from docker.utils.socket import STDOUT, frames_iter

from envbuild.core.errors import EnvbuildError
from envbuild.engine.daemon import FIX, container_user, explained
from envbuild.engine.gpus import GPU_DEVICES, chosen_gpus, has_gpu_driver
from envbuild.engine.sandbox import PREFIX
from envbuild.engine.watchdog import TIMED_OUT, RunningCommands, watched


@dataclass(frozen=True)
class GpuAccess:
    """One way to ask for every GPU, both as a `docker run` option and for the API."""

    flag: str
    # For `create_host_config`. None means that only Podman's own API can ask in this way.
    options: Mapping[str, Any] | None


_MOUNT_TABLE = Path("/proc/self/mountinfo")
_CDI_DEVICE = "nvidia.com/gpu=all"
# The likeliest first. Podman accepts the first and ignores it; before 5.4, the second too.
GPU_WAYS = (
    GpuAccess("--gpus=all", {"device_requests": [DeviceRequest(count=-1, capabilities=[["gpu"]])]}),
    GpuAccess(
        f"--device={_CDI_DEVICE}",
        {"device_requests": [DeviceRequest(driver="cdi", device_ids=[_CDI_DEVICE])]},
    ),
    GpuAccess(f"--device={_CDI_DEVICE}", None),
)


def find_gpu_access(client: docker.DockerClient, image: str, work: Path) -> GpuAccess | None:
    """Return the first way that gives a container of this image a GPU, if any does.

    Each is tried, because no setting on the client's side tells: Docker Desktop has none.
    """
    if not has_gpu_driver():
        return None
    script = " || ".join(f"test -e {device}" for device in GPU_DEVICES)
    for way in GPU_WAYS:
        sandbox = DockerSandbox(client, image, {work: "/envbuild/work"}, gpu=way)
        with suppress(EnvbuildError):
            if sandbox.run(["sh", "-c", script], cwd=work, log=Path(os.devnull)) == 0:
                return way
    return None


def _mounts_below(folder: Path) -> list[Path]:
    """Return the mount points inside a folder, relative to it."""
    if not _MOUNT_TABLE.exists():
        return []
    top = folder.resolve()
    mount_points = set()
    for line in _MOUNT_TABLE.read_bytes().splitlines():
        # The table writes a space or a backslash as three octal digits.
        name = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), line.split()[4])
        path = Path(os.fsdecode(name))
        if path != top and path.is_relative_to(top) and os.path.lexists(path):
            mount_points.add(path.relative_to(top))
    return sorted(mount_points)


def _labels() -> dict[str, str]:
    """Return the labels that tell which envbuild process a container belongs to."""
    return {"envbuild.sandbox": str(os.getpid())}


class DockerSandbox:
    """This `Sandbox` runs each command in a new container, read-only and without network."""

    sees_host = False

    def __init__(
        self,
        client: docker.DockerClient,
        image: str,
        shared: Mapping[Path, str],
        *,
        gpu: GpuAccess | None = None,
        shm_size: str = "2g",
        read_only: Sequence[Path] = (),
    ) -> None:
        self._client = client
        self._image = image
        self._shared = shared
        self._gpu = gpu
        self._shm_size = shm_size
        self._read_only = read_only
        self._running = RunningCommands()

    @property
    def prefix(self) -> str:
        return PREFIX

    def seen(self, folder: Path) -> str:
        """Return the path at which a shared folder of the host appears in the container."""
        for outside, inside in self._shared.items():
            if folder.is_relative_to(outside):
                return str(inside / folder.relative_to(outside))
        raise ValueError(f"{folder} is not shared with the container")

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        log: Path,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> int:
        """Run a command in a container, append its output to `log`, and return its exit code."""
        with explained(f"run {self._image}"), log.open("ab", buffering=0) as output:
            container = self._create(argv, cwd, env)
            return self._start_and_wait(container, output, timeout)

    def stop(self) -> None:
        self._running.stop()

    def _mounts(self) -> list[Mount]:
        """Return the bind mounts for the shared folders."""
        mounts = []
        for outside, inside in self._shared.items():
            read_only = outside in self._read_only
            mounts.append(Mount(inside, str(outside.resolve()), "bind", read_only=read_only))
        # Docker before 25 leaves file systems that are mounted inside a read-only folder writable.
        for folder in self._read_only:
            for mount_point in _mounts_below(folder):
                source = folder.resolve() / mount_point
                target = f"{self._shared[folder]}/{mount_point}"
                mounts.append(Mount(target, str(source), "bind", read_only=True))
        return mounts

    def _create(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str] | None) -> str:
        """Create the container for one command, and return its id."""
        mounts = self._mounts()
        gpus = chosen_gpus() if self._gpu else {"NVIDIA_VISIBLE_DEVICES": "void"}
        variables = {"HOME": "/tmp", **gpus, **(env or {})}
        options = self._gpu.options if self._gpu else {}
        if options is None:
            return self._create_in_podman(argv, cwd, variables, mounts)
        # `containers.run` would pull a missing image from a stranger's repository of that name.
        container = self._client.api.create_container(
            self._image,
            entrypoint=watched(argv),
            command=[],
            stdin_open=True,
            user=container_user(self._client),
            working_dir=self.seen(cwd),
            environment=variables,
            labels=_labels(),
            use_config_proxy=False,
            host_config=self._client.api.create_host_config(
                auto_remove=True,
                network_mode="none",
                read_only=True,
                tmpfs={"/tmp": "exec,mode=1777"},
                mounts=mounts,
                shm_size=self._shm_size,
                security_opt=["label=disable"],
                log_config=LogConfig(type="none"),
                **options,
            ),
        )
        return str(container["Id"])

    def _create_in_podman(
        self, argv: Sequence[str], cwd: Path, variables: Mapping[str, str], mounts: list[Mount]
    ) -> str:
        """Create the same container through Podman's own API, with the GPUs as a CDI device."""
        binds = [
            {
                "type": "bind",
                "source": mount["Source"],
                "destination": mount["Target"],
                "options": ["rbind", "ro" if mount["ReadOnly"] else "rw"],
            }
            for mount in mounts
        ]
        spec = {
            "image": self._image,
            "entrypoint": watched(argv),
            "command": [],
            "stdin": True,
            "user": container_user(self._client),
            "work_dir": self.seen(cwd),
            "env": variables,
            "labels": _labels(),
            "httpproxy": False,
            "remove": True,
            "netns": {"nsmode": "none"},
            "read_only_filesystem": True,
            "mounts": [*binds, {"type": "tmpfs", "destination": "/tmp", "options": ["exec"]}],
            "shm_size": parse_bytes(self._shm_size),
            "devices": [{"path": _CDI_DEVICE}],
            "selinux_opts": ["disable"],
            "log_configuration": {"driver": "none"},
        }
        api = self._client.api
        response = api.post(f"{api.base_url}/v4.0.0/libpod/containers/create", json=spec)
        if not response.ok:
            raise APIError(response.reason, response, response.text)
        return str(response.json()["Id"])

    def _start_and_wait(self, container: str, output: IO[bytes], timeout: float | None) -> int:
        """Start a container, copy its output until it ends, and return the exit code."""
        api = self._client.api
        expired = threading.Event()

        def remove() -> None:
            with suppress(DockerException, requests.RequestException):
                api.remove_container(container, force=True)

        def expire() -> None:
            expired.set()
            remove()

        timer = threading.Timer(timeout or threading.TIMEOUT_MAX, expire)
        status = b""
        try:
            streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
            with (
                self._running.track(remove),
                closing(api.attach_socket(container, params=streams)) as socket,
            ):
                api.start(container)
                timer.start()
                for stream, data in frames_iter(socket, tty=False):
                    if stream == STDOUT:
                        output.write(data)
                    else:  # `watched` writes only the exit code to standard error
                        status += data
        finally:
            timer.cancel()
            remove()
        if expired.is_set():
            return TIMED_OUT
        if not status.strip().isdigit():
            reason = status.decode(errors="replace").strip() or "it gave no reason"
            raise EnvbuildError(f"the container of {self._image} was stopped: {reason}", FIX)
        return int(status)
