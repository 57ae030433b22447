"""Whole commands against a channel on loopback, which adds builds to a part of the real one."""

import shlex

import pytest

from envbuild.core.platform import Platform
from envbuild.lock.io import read_lock
from envbuild.pipeline.steps.replacements import with_replacements
from envbuild.store.addresses import conda_file
from envbuild.store.cache import open_cache
from envbuild.store.conda_index import CondaIndex, locked_package
from envbuild.store.downloads import Downloader
from tests.support.channel import LoopbackChannel, files_in
from tests.support.common import ROOT, envbuild, envbuild_json, request_for, statuses, write_recipe
from tests.support.tiny import Lab

pytestmark = pytest.mark.heavy

# conda-forge's real build of PyTorch3D, under a version that no table and no real channel has.
VERSION = "0.7.40"
CHECKS = ("import", "knn", "fps", "grouping", "ply", "obj", "rasterizer")


@pytest.fixture
def channel(mirror, monkeypatch, tmp_path):
    """Has the packages of cpu-pt200, with that build in place of the real channel's PyTorch3D."""
    lock = read_lock(ROOT / "lockfiles/cpu-pt200.lock.json")
    channel = LoopbackChannel(mirror)
    real = next(package for package in lock.conda if package.name == "pytorch3d")
    others = [package for package in (*lock.conda, *lock.toolchain.conda) if package != real]
    channel.pass_through(f"{package.name} =={package.version}" for package in others)
    with open_cache() as cache:
        files = files_in(Downloader(cache).fetch(conda_file(real)))
        Downloader(cache).fetch(conda_file(lock.micromamba))
    needs = (
        "python >=3.9,<3.10.0a0",
        "pytorch >=2.0.0,<2.1.0a0",
        "torchvision",
        "fvcore",
        "iopath",
    )
    channel.add(f"pytorch3d-{VERSION}-cpu_py39h1_0", *needs, files=files)
    channel.take_over(monkeypatch, tmp_path)
    # The product must not need a git host, and must not find one here either.
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    return channel


@pytest.fixture
def lab(tmp_path):
    yield (made := Lab(tmp_path))
    made.remove_images()


def write(lab, version):
    fields = {"python": "3.9", "cuda": "cpu", "torch": "2.0.0", "packages": {"pytorch3d": version}}
    write_recipe(lab.recipe, **fields)


def assert_ready_made_and_right(report):
    assert report["status"] == "passed"
    assert [statuses(report)[f"{check} pytorch3d"] for check in CHECKS] == ["passed"] * len(CHECKS)
    assert not [step for step in report["seconds"] if step.startswith("compile")]


def test_a_build_that_only_the_users_channel_has_passes_every_check(channel, lab):
    write(lab, VERSION)
    assert_ready_made_and_right(lab.make("--no-bundle"))
    lock = read_lock(lab.lock)
    assert ("pytorch3d", VERSION) in [(package.name, package.version) for package in lock.conda]
    assert lock.sources == ()


@pytest.mark.full
def test_a_blocked_repository_gives_the_command_that_takes_the_channels_build(channel, lab):
    write(lab, "0.7.2")
    fix = envbuild_json("make", lab.recipe, expect=1)["error"]["fix"]
    command = shlex.split(fix.splitlines()[1])
    assert command == ["envbuild", "make", str(lab.recipe), "--source", "pytorch3d=conda-forge"]
    assert_ready_made_and_right(envbuild_json(*command[1:], cwd=lab.folder))
    assert "pytorch3d" in [source.name for source in read_lock(lab.lock).sources]
    assert lab.python("import torch, pytorch3d._C; print('there')") == "there"
    assert "up to date" in envbuild(*command[1:], cwd=lab.folder).stderr
    assert_ready_made_and_right(envbuild_json(*command[1:], "--offline", cwd=lab.folder))


@pytest.mark.full
def test_the_flagship_takes_a_cuda_build_and_with_it_a_torchvision_for_timm(
    mirror, monkeypatch, tmp_path
):
    """The made-up builds hold the real kernels of conda-forge's torch-scatter for this torch."""
    shipped = read_lock(ROOT / "lockfiles/cu118-pt231.lock.json")
    channel = LoopbackChannel(mirror)
    real = (*shipped.conda, *shipped.toolchain.conda)
    channel.pass_through(f"{package.name} =={package.version}" for package in real)
    needs = ("python >=3.11,<3.12.0a0", "pytorch >=2.3.0,<2.4.0a0", "cudatoolkit >=11.8,<12")
    with open_cache() as cache:
        (scatter,) = CondaIndex(cache, Platform.X86_64).records(
            ["pytorch_scatter ==2.1.2 cuda118py311h4e39ce5_6"]
        )
        files = files_in(Downloader(cache).fetch(conda_file(locked_package(scatter))))
    ready = channel.add("pytorch3d-0.7.7-cuda118py311h1_0", *needs, "torchvision", files=files)
    vision = channel.add("torchvision-0.18.1-cuda118py311h1_0", *needs)
    for name in ("iopath", "pillow", "tabulate"):
        channel.add(f"{name}-99-py_0")
    channel.take_over(monkeypatch, tmp_path)

    recipe = write_recipe(
        tmp_path / "r.yaml", extends="cu118-pt231", pytorch3d="0.7.7", pip=["timm"]
    )
    envbuild("lock", recipe)
    request = request_for("cu118-pt231", tmp_path, sources=["pytorch3d=conda-forge"])
    with open_cache() as cache:
        replaced = with_replacements(shipped, request, Downloader(cache))
    for lock in (read_lock(tmp_path / "r.lock.json"), replaced):
        assert {ready, vision} <= {package.file for package in lock.conda}
        assert [source.name for source in lock.sources] == ["knn-cuda", "pointnet2-ops"]
        assert {75, 80, 86} <= set(lock.machine_code["pytorch3d"])
        assert not {"torch", "torchvision"} & {wheel.name for wheel in lock.wheels}
