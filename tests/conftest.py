"""Real environments, built once per run from the shipped locks into the user's cache."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from envbuild.core.files import remove_tree
from tests.support import envbuild_json

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@dataclass(frozen=True)
class Made:
    name: str
    out: Path
    report: dict

    @property
    def bundle(self):
        return self.out / f"{self.name}.tar"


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
