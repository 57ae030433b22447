"""Debian's docker-registry on loopback, behind a password.

with running_registry(folder) as registry:
    envbuild("publish", "cpu-pt200", f"{registry.host}/team/env:v1", env=registry.login())
"""

import base64
import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

USER = "builder"
PASSWORD = "correct-horse-7319"
# The registry reads only bcrypt.
PASSWORD_HASH = "$2b$04$oMX7oNstqNL8G7sKhAkJC.idbUVFRhgbGl0EROl1pvawfmP4aRfQ."


def needs(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def encoded(password):
    return base64.b64encode(f"{USER}:{password}".encode()).decode()


def docker_settings(folder, settings):
    """The variables under which Docker's config.json holds these settings."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(settings))
    return {"DOCKER_CONFIG": str(folder)}


@dataclass(frozen=True)
class Registry:
    host: str
    folder: Path

    def login(self, password=PASSWORD):
        """The variables under which `docker login` seems to have run."""
        auths = {self.host: {"auth": encoded(password)}}
        return docker_settings(self.folder / "docker", {"auths": auths})

    def pull(self, name, destination):
        """Copy an image out with skopeo, which checks each blob against its digest."""
        source = ["--src-tls-verify=false", f"--src-creds={USER}:{PASSWORD}"]
        skopeo("copy", *source, f"docker://{self.host}/{name}", destination)

    def has_tag(self, repository, tag):
        repositories = self.folder / "data/docker/registry/v2/repositories"
        return (repositories / repository / "_manifests/tags" / tag).exists()

    def stored_bytes(self):
        blobs = self.folder / "data/docker/registry/v2/blobs"
        return sum(path.stat().st_size for path in blobs.rglob("data"))


def skopeo(*arguments):
    needs("skopeo")
    argv = ["skopeo", "--insecure-policy", *map(str, arguments)]
    result = subprocess.run(argv, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


@contextmanager
def running_registry(folder, *, auth=None, tls=None):
    """`auth` and `tls` are those sections of the registry's own configuration."""
    needs("docker-registry")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "htpasswd").write_text(f"{USER}:{PASSWORD_HASH}\n")
    port = free_port()
    settings = {
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
        "http": {"addr": f"127.0.0.1:{port}", "relativeurls": True, "tls": tls or {}},
        "auth": auth or {"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}},
    }
    (folder / "registry.json").write_text(json.dumps(settings))
    with (folder / "registry.log").open("wb") as log:
        argv = ["docker-registry", "serve", folder / "registry.json"]
        process = subprocess.Popen(argv, stdout=log, stderr=log)
    try:
        while True:
            assert process.poll() is None, (folder / "registry.log").read_text()
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        yield Registry(f"127.0.0.1:{port}", folder)
    finally:
        process.terminate()
        process.wait()
        shutil.rmtree(folder / "data", ignore_errors=True)
