"""Container engines as people have them: Podman, a daemon elsewhere, containerd's store."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import docker
import pytest

from envbuild.build.install.tree import Content
from envbuild.engine import containers, loading
from envbuild.engine.docker import DockerEngine, user_flags
from envbuild.engine.image import VERSION_LABEL, Image
from envbuild.engine.protocol import Session, SharedFolders
from envbuild.ship.image import tars
from tests.support.common import ENVBUILD, eventually, write_files
from tests.support.relay import relay, socket_of
from tests.support.small_bundle import fake_programs, in_namespace
from tests.support.tiny import write_wheel

SMI = "echo 'NVIDIA H100 PCIe, 550.54.15, 9.0'"


@contextmanager
def serving(program, argv, **variables):
    """`argv(folder)` starts a daemon of the test's own, on the socket folder/s."""
    if not shutil.which(program) or os.getuid():
        pytest.skip(f"this needs {program}, and root")
    with tempfile.TemporaryDirectory() as name:  # a socket's path must be short
        folder = Path(name)
        with subprocess.Popen(argv(folder), env=os.environ | variables) as daemon:
            try:
                assert eventually((folder / "s").exists)
                yield folder / "s"
            finally:
                daemon.terminate()


@pytest.fixture
def podman(tmp_path):
    """With a CDI specification that stands in for NVIDIA's: its GPU is /dev/null."""
    node = {"path": "/dev/nvidiactl", "type": "c", "major": 1, "minor": 3}
    devices = [{"name": "all", "containerEdits": {"deviceNodes": [node]}}]
    spec = {"cdiVersion": "0.3.0", "kind": "nvidia.com/gpu", "devices": devices}
    # Its own limits are higher than some machines allow.
    settings = '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]\n'
    settings += '[engine]\nruntime = "runc"\n'  # crun refuses a mix of both kinds of cgroups
    write_files(tmp_path, {"cdi/nvidia.json": json.dumps(spec), "containers.conf": settings})
    script = 'mount -t tmpfs none /run && cp -r "$0/cdi" /run && exec podman "$@"'

    def argv(folder):
        return [
            *(*in_namespace("--mount"), "sh", "-c", script, tmp_path),
            *(f"--root={folder}/root", "--storage-driver=vfs", "--cgroup-manager=cgroupfs"),
            *("--events-backend=file", "system", "service", "--time=0", f"unix://{folder}/s"),
        ]

    with serving("podman", argv, CONTAINERS_CONF=str(tmp_path / "containers.conf")) as path:
        yield docker.DockerClient(f"unix://{path}", timeout=600)


def test_podman_gives_the_gpu_and_only_those_that_were_chosen(
    podman, base_layer, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", fake_programs(tmp_path / "bin", nvidia_smi=SMI)["PATH"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2")
    engine = DockerEngine(podman)
    engine.load(
        Image("envbuild/test:draft", (base_layer,), {"PATH": "/usr/bin"}, {VERSION_LABEL: "1"})
    )
    engine.rename("envbuild/test:draft", "envbuild/test:latest")
    assert engine.find("envbuild/test:draft") is None
    image = engine.find("envbuild/test:latest")
    for gpus, said in ((True, "2\n"), (False, "")):
        sandbox = image.sandbox(SharedFolders({tmp_path: "/envbuild/work"}, {}), gpus=gpus)
        script = "test -e /dev/nvidiactl && touch /tmp/a b && echo $CUDA_VISIBLE_DEVICES"
        sandbox.run(["sh", "-c", script], cwd=tmp_path, log=tmp_path / f"{gpus}.log")
        assert (tmp_path / f"{gpus}.log").read_text() == said


def test_run_takes_the_way_that_works_with_no_hook_on_this_side(
    docker_client, base_image, tmp_path, monkeypatch
):
    """A mapped device stands in for Docker Desktop, whose toolkit lies in its own machine."""
    desktop = containers.GpuAccess("--gpus=all", {"devices": ["/dev/null:/dev/dxg"]})
    monkeypatch.setenv("PATH", fake_programs(tmp_path / "bin", nvidia_smi=SMI)["PATH"])
    monkeypatch.setattr(containers, "GPU_WAYS", (containers.GpuAccess("--none", {}), desktop))
    launcher = DockerEngine(docker_client).find(base_image).launcher(Session(tmp_path), gpus=True)
    assert "--gpus=all" in launcher.plain


def test_a_gpu_that_the_environment_cannot_see_is_never_a_pass(lab, tmp_path):
    if Path("/dev/nvidiactl").exists():
        pytest.skip("this machine has a real GPU")
    # The tiny environment, whose torch is said to be for CUDA.
    planted = "import torch; torch.version.cuda = '12.1'"
    files = {"planted.pth": planted, "planted.py": ""}
    lab.write(packages={"planted": {"path": str(write_wheel(tmp_path, "planted", "1", files))}})
    host = fake_programs(tmp_path / "bin", nvidia_smi=SMI)
    report = lab.make("--engine=host", env=host, expect=1)
    (check,) = (one for one in report["checks"] if one["status"] == "failed")
    assert "this machine has NVIDIA H100 PCIe, but torch sees no GPU" in check["reason"]


def test_a_rootless_daemon_is_not_asked_for_groups(monkeypatch):
    monkeypatch.setattr(os, "getgroups", lambda: [1_500_000])
    assert user_flags({}) == ["--group-add=1500000"]
    assert user_flags({"SecurityOptions": ["name=seccomp", "name=rootless"]}) == []


def test_a_daemon_that_cannot_mount_our_folders_is_not_chosen(docker_client, lab, tmp_path):
    """The cache is on a disk that only this command sees, as if Docker were on another machine."""
    lab.write()
    (cache := tmp_path / "cache").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as server, relay(server, socket_of(docker_client)):
        host = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        env = os.environ | {"DOCKER_HOST": host, "no_proxy": "*", "ENVBUILD_CACHE": str(cache)}

        def said(*start):
            argv = [*start, *ENVBUILD, "make", lab.recipe, "--engine=docker", "--locked"]
            return subprocess.run(argv, env=env, capture_output=True, text=True).stderr

        assert "there is no lock" in said()
        private = ["sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', cache]
        assert "Docker runs on another machine" in said(*in_namespace("--mount"), *private)
    assert not docker_client.images.list("envbuild/probe")


@pytest.mark.heavy
def test_containerd_takes_an_archive_without_the_layers_that_it_has(empty_cache, tmp_path):
    """Docker's containerd store hands an archive to this same importer."""

    def layer(name):
        nodes = {name: Content(uuid.uuid4().bytes)}
        return tars.cached_layer(
            empty_cache, name, name, (), lambda to: tars.write_layer(nodes, to)
        )

    def argv(folder):
        (folder / "c.toml").write_text(
            'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]'
        )
        places = {"root": "root", "state": "state", "address": "s", "config": "c.toml"}
        return ["containerd", *(f"--{flag}={folder / name}" for flag, name in places.items())]

    bottom, first, second = map(layer, "abc")
    with serving("containerd", argv) as path:

        def imports(top, skipped, oci):
            image = Image(f"envbuild/{top.name}:latest", (bottom, top), {}, {})
            stream = loading._tar_stream("", loading.archive_of(image, skipped, oci=oci))
            command = ["ctr", "-a", path, "images", "import", "--snapshotter=native", "-"]
            return not subprocess.run(command, input=b"".join(stream)).returncode

        assert not imports(first, 1, oci=True)
        assert imports(first, 0, oci=True)
        assert not imports(second, 1, oci=False)
        assert imports(second, 1, oci=True)
