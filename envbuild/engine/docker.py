"""The engine that runs everything in containers."""

import csv
import io
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docker import DockerClient
from docker.errors import APIError
from docker.types import Mount
from docker.utils.config import load_general_config

from envbuild import __version__
from envbuild.core.errors import EnvbuildError
from envbuild.core.events import warn
from envbuild.core.files import sha256_of
from envbuild.core.tars import tar_chunks
from envbuild.engine import loading
from envbuild.engine.containers import DockerSandbox, find_gpu_access
from envbuild.engine.daemon import (
    container_user,
    explained,
    inspect_image,
    is_rootless,
    uses_containerd,
)
from envbuild.engine.image import VERSION_LABEL, Image, Layer
from envbuild.engine.protocol import EngineName, Launcher, Port, Session, SharedFolders
from envbuild.engine.proxies import docker_proxy_overrides
from envbuild.engine.sandbox import PREFIX, SYSTEM_FOLDERS, Sandbox
from envbuild.engine.unpacking import unpack_layers

# Where the current folder is mounted if its own path would hide the image's files.
_FALLBACK_WORKDIR = Path("/envbuild/here")
_CONTAINER_HOME = "/envbuild/home"
_CONTAINERD_ROOT = Path("/var/lib/containerd")
# The SDK's base URL for a daemon on a Unix socket.
_LOCAL_DAEMON = "http+docker://localhost"


@dataclass(frozen=True)
class DockerImage:
    """An image that Docker holds, from which containers can be started."""

    client: DockerClient
    id: str
    labels: Mapping[str, str]

    def sandbox(self, shared: SharedFolders, *, gpus: bool) -> Sandbox:
        """Return a sandbox that runs each command in a new container of this image."""
        work = next(iter(shared.writable))
        gpu = find_gpu_access(self.client, self.id, work) if gpus else None
        folders = {**shared.writable, **shared.read_only}
        return DockerSandbox(self.client, self.id, folders, gpu=gpu, read_only=[*shared.read_only])

    def launcher(self, session: Session, *, gpus: bool) -> Launcher:
        """Return the `docker run` command line for work as this user in the current folder."""
        if not shutil.which("docker"):
            raise EnvbuildError(
                "`run` needs the docker command", "Install it, or use --engine host."
            )
        workdir = _FALLBACK_WORKDIR if str(Path.cwd()) in SYSTEM_FOLDERS else Path.cwd()
        sources_by_target = {workdir: Path.cwd()} | {folder: folder for folder in session.folders}
        gpu = find_gpu_access(self.client, self.id, session.home) if gpus else None
        if gpus and not gpu:
            warn("the container gets no GPU; `envbuild doctor` says why")

        argv = ["docker", "run", "--rm", "--interactive", "--pull=never"]
        argv.append("--security-opt=label=disable")
        with explained("describe itself"):
            argv.append(f"--user={container_user(self.client)}")
            argv += user_flags(self.client.info())
        if session.read_only_root:
            argv.append("--read-only")
        # Half the memory, as on the host. Docker's 64 MB kills DataLoader workers.
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        argv.append(f"--shm-size={memory // 2}")
        argv.append(gpu.flag if gpu else "--env=NVIDIA_VISIBLE_DEVICES=void")
        argv += _mount_flags(sources_by_target, session)
        argv.append(f"--workdir={workdir}")
        argv += _env_flags(session)
        argv += [_publish_flag(port) for port in session.ports]
        return Launcher(
            plain=[*argv, self.id],
            terminal=[*argv, "--tty", self.id],
            mounts=[str(target) for target in sources_by_target],
        )


def user_flags(info: Mapping[str, Any]) -> list[str]:
    """Return the options for the user's groups and an init process, if the daemon allows them."""
    flags = []
    # A rootless daemon can map none of the user's groups, and refuses those above 65,535.
    if not is_rootless(info):
        flags += [f"--group-add={group}" for group in os.getgroups()]
    if info.get("InitCommit", {}).get("ID", "N/A") not in ("N/A", ""):
        flags.append("--init")
    return flags


def _mount_flags(sources_by_target: Mapping[Path, Path], session: Session) -> list[str]:
    flags = [_mount_flag(source, target) for target, source in sources_by_target.items()]
    protected_places = {}
    for folder in map(Path.resolve, session.protected):
        for target, source in sources_by_target.items():
            if folder != source.resolve() and folder.is_relative_to(source.resolve()):
                protected_places[target / folder.relative_to(source.resolve())] = folder
    flags += [_mount_flag(folder, place, "readonly") for place, folder in protected_places.items()]
    for source, place in session.shared.writable.items():
        flags.append(_mount_flag(source, place))
    for source, place in session.shared.read_only.items():
        flags.append(_mount_flag(source, place, "readonly"))
    flags.append(_mount_flag(session.home, _CONTAINER_HOME))
    return flags


def _mount_flag(source: Path, target: Path | str, *options: str) -> str:
    line = io.StringIO()  # Docker reads this option as CSV
    fields = ["type=bind", f"src={source}", f"dst={target}", *options]
    csv.writer(line, lineterminator="").writerow(fields)
    return f"--mount={line.getvalue()}"


def _env_flags(session: Session) -> list[str]:
    """Return the `--env` options. For a name with no value, `docker run` passes on its own."""
    settings = [f"HOME={_CONTAINER_HOME}", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"]
    for name, address in docker_proxy_overrides(load_general_config()).items():
        settings.append(f"{name}={address}")
    settings += session.variables
    return [f"--env={setting}" for setting in settings]


def _publish_flag(port: Port) -> str:
    address = f"[{port.address}]" if ":" in port.address else port.address
    return f"--publish={address}:{port.outside}:{port.inside}"


class DockerEngine:
    """This `Engine` keeps images in Docker, and runs commands in their containers."""

    name: EngineName = "docker"
    holds_images = True

    def __init__(self, client: DockerClient) -> None:
        self._client = client

    def may_run_foreign_code(self) -> bool:
        return True

    def find(self, name: str) -> DockerImage | None:
        """Return the image of this name, if Docker has it."""
        details = inspect_image(self._client, name)
        if not details:
            return None
        labels = details.get("Config", {}).get("Labels") or {}
        return DockerImage(self._client, details["Id"], labels)

    def load(self, image: Image, *, dockerfile: bool = False) -> DockerImage:
        """Put the image into Docker under its tag."""
        if dockerfile or image.base:  # a build shares no layer with what had this name
            self.remove(image.tag)
        image_id = loading.load_image(self._client, image, dockerfile=dockerfile)
        return DockerImage(self._client, image_id, image.labels)

    def rename(self, name: str, new_name: str) -> None:
        """Move an image to a new name, and remove the image that this replaces."""
        replaced = inspect_image(self._client, new_name)
        repository, _, tag = new_name.rpartition(":")
        with explained(f"name {new_name}"):
            self._client.api.tag(name, repository, tag)
        self.remove(name)
        loading.remove_if_replaced(self._client, replaced)

    def remove(self, name: str) -> None:
        loading.remove_image(self._client, name)

    def open_layers(self, image: Image, shared: SharedFolders, scratch: Path) -> Sandbox:
        """Load only the system, and mount the environment on it. Loading that would take long."""
        system, unpacked = image.split()
        if unpacked:
            unpack_layers(unpacked, scratch / "mounted", may_link=True)
            read_only = {**shared.read_only, scratch / "mounted" / PREFIX[1:]: PREFIX}
            shared = SharedFolders(shared.writable, read_only)
        return self.load(system).sandbox(shared, gpus=False)

    def space_needed(
        self, new: Sequence[float], whole: float, cache: Path
    ) -> list[tuple[Path, float]]:
        """Return the room for the largest new layer in the cache, and for all of them in Docker."""
        with explained("describe itself"):
            info = self._client.info()
        store = Path(info["DockerRootDir"])
        size = sum(new)
        if uses_containerd(info):
            size *= 2  # it keeps each layer's tar beside its files
            if _CONTAINERD_ROOT.exists():
                store = _CONTAINERD_ROOT
        needs = [(cache, max(new, default=0))]
        if os.path.exists(store):
            needs.append((store, size))
        return needs

    def sees(self, folder: Path) -> bool:
        """Return whether the daemon can mount this machine's folders.

        A daemon on another machine cannot. The test mounts a new file into an empty image.
        """
        api = self._client.api
        if api.base_url == _LOCAL_DAEMON:
            return True
        tag = f"envbuild/probe:{os.urandom(6).hex()}"
        with tempfile.NamedTemporaryFile(dir=folder) as file, explained("mount a folder"):
            path = Path(file.name).resolve()
            size = path.write_bytes(b"".join(tar_chunks([])))
            empty_layer = Layer("empty", path, sha256_of(path), size)
            self.load(Image(tag, (empty_layer,), {}, {VERSION_LABEL: __version__}))
            try:
                host_config = api.create_host_config(mounts=[Mount("/file", str(path), "bind")])
                api.remove_container(api.create_container(tag, host_config=host_config))
            except APIError:
                return False
            finally:
                self.remove(tag)
        return True
