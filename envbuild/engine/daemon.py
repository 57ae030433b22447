"""Reach Docker's daemon, and put its failures into words."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

import docker
import requests
from docker.errors import APIError, DockerException, NotFound
from docker.utils.socket import SocketError

from envbuild.core.errors import EnvbuildError

# Loading gigabytes is silent for minutes, far beyond the SDK's 60 s.
_REQUEST_TIMEOUT = 3600
_CONNECT_TIMEOUT = 10
FIX = "Check `docker info` and run again, or use --engine host. Finished steps are kept."


def settings_folder() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"))


def connect() -> docker.DockerClient | None:
    """Return a client of the daemon, or None if it does not answer."""
    try:
        client = docker.from_env(timeout=_CONNECT_TIMEOUT)
    except DockerException:
        return None
    client.api.timeout = _REQUEST_TIMEOUT
    return client


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turn the SDK's failures into an error that names the action, such as "inspect NAME"."""
    try:
        yield
    except APIError as error:
        raise EnvbuildError(f"Docker refused to {action}: {error.explanation}", FIX) from None
    except (DockerException, SocketError, requests.RequestException, ConnectionError):
        raise EnvbuildError(f"Docker went away while it was to {action}", FIX) from None


def inspect_image(client: docker.DockerClient, name: str) -> dict[str, Any] | None:
    """Return what `docker image inspect` shows, or None if there is no such image."""
    with explained(f"inspect {name}"):
        try:
            return dict(client.api.inspect_image(name))
        except NotFound:
            return None


def is_rootless(info: Mapping[str, Any]) -> bool:
    return any("rootless" in option for option in info.get("SecurityOptions") or ())


def uses_containerd(info: Mapping[str, Any]) -> bool:
    """Return whether images lie in containerd's store, as they do by default from Docker 29."""
    return any("io.containerd.snapshotter" in row[-1] for row in info.get("DriverStatus") or ())


def container_user(client: docker.DockerClient) -> str:
    """Return the UID:GID with which a container writes files that belong to this user."""
    if is_rootless(client.info()):  # such a daemon maps a container's root to the user
        return "0:0"
    return f"{os.getuid()}:{os.getgid()}"


def save_image(client: docker.DockerClient, name: str, file: IO[bytes]) -> None:
    """Write the output of `docker save` to a file."""
    with explained(f"save {name}"):
        file.writelines(client.api.get_image(name))


def describe() -> dict[str, Any] | str:
    """Return what `docker info` shows, or the error message if the daemon does not answer."""
    try:
        with closing(docker.from_env(timeout=_CONNECT_TIMEOUT)) as client:
            client.api.timeout = _REQUEST_TIMEOUT
            return dict(client.info())
    except (DockerException, OSError) as error:
        return str(error)
