"""Real environments, built once per run from the shipped locks into the user's cache."""

import os
import signal
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from envbuild.core.files import remove_tree, write_whole
from envbuild.engine.image import Image
from envbuild.engine.loading import load_image
from envbuild.lock.io import read_lock
from envbuild.run.migration import moved_mark
from envbuild.ship.image.layers import LayerMaker
from envbuild.store.addresses import debian_file
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader
from envbuild.store.place import cache_root
from tests.support.common import ROOT, envbuild_json, remove_images
from tests.support.mirror import running_mirror
from tests.support.tiny import Lab, write_torch_index

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A background job ignores Ctrl-C, and would hand that down to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)


# A test that uses one of these, or a fixture that rests on one, is marked `heavy`.
HEAVY_FIXTURES = {"docker_client", "cpu_build", "cpu_prefix", "base_layer", "torch_index", "slurm"}


def pytest_itemcollected(item):
    if HEAVY_FIXTURES.intersection(item.fixturenames):
        item.add_marker(pytest.mark.heavy)


@dataclass(frozen=True)
class Made:
    name: str
    out: Path
    report: dict

    @property
    def bundle(self):
        return self.out / f"{self.name}.tar"


@pytest.fixture(scope="session", autouse=True)
def own_data_folder(tmp_path_factory):
    """Keep the homes and pip layers of `envbuild run` out of the user's data folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        # Otherwise `run` would move the user's old home and layers here, out of the real cache.
        write_whole(moved_mark(cache_root()), "")
        yield


@pytest.fixture(scope="session")
def docker_client():
    import docker

    try:
        return docker.from_env(timeout=600)
    except docker.errors.DockerException:
        pytest.skip("Docker is not running")


@pytest.fixture(scope="session")
def cpu_build(tmp_path_factory):
    """`envbuild make cpu-pt200`, with Docker where there is one."""
    out = tmp_path_factory.mktemp("cpu-pt200")
    yield Made("cpu-pt200", out, envbuild_json("make", "cpu-pt200", "--locked", "--out", out))
    remove_tree(out)


@pytest.fixture(scope="session")
def cpu_prefix(request, tmp_path_factory):
    """That build's bundle, installed; or the prefix in ENVBUILD_TEST_PREFIX. Do not change it."""
    if ready := os.environ.get("ENVBUILD_TEST_PREFIX"):
        yield Path(ready)
        return
    build = request.getfixturevalue("cpu_build")
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(["tar", "-xf", build.bundle, "-C", folder], check=True)
    subprocess.run(["sh", folder / build.name / "install.sh", folder / "env"], check=True)
    yield folder / "env"
    remove_tree(folder)


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setenv("no_proxy", ",".join(["127.0.0.1", os.environ.get("no_proxy", "")]))
    with running_mirror() as server:
        yield server


@pytest.fixture
def empty_cache(tmp_path):
    with open_cache(tmp_path / "cache") as cache:
        yield cache


@pytest.fixture(scope="session")
def base_layer():
    """The Debian base of cpu-pt200."""
    lock = read_lock(ROOT / "lockfiles/cpu-pt200.lock.json")
    with open_cache() as cache:
        paths = Downloader(cache).fetch_all(debian_file(one, lock.debian_time) for one in lock.base)
        yield LayerMaker(cache, lock, paths, Path()).base()


@pytest.fixture(scope="session")
def base_image(docker_client, base_layer):
    tag = f"envbuild-test/base-{uuid.uuid4().hex}:latest"
    load_image(docker_client, Image(tag, (base_layer,), {"PATH": "/own/bin:/usr/bin"}, {"a": tag}))
    yield tag
    remove_images(tag)


@pytest.fixture(scope="session")
def torch_index(tmp_path_factory):
    return write_torch_index(tmp_path_factory.mktemp("torch-index"))


@pytest.fixture
def lab(torch_index, tmp_path, monkeypatch):
    monkeypatch.setenv("ENVBUILD_TORCH_INDEX", torch_index)
    yield (made := Lab(tmp_path))
    made.remove_images()
