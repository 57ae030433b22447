"""Modules find NVIDIA's libraries in pip's folders, wherever the environment lies."""

import subprocess
import sys

import pytest

from envbuild.build.toolchain.run_path import fill_run_path, run_path_flags
from envbuild.lock.io import read_lock
from tests.support.common import ROOT
from tests.support.miniature_environment import link


def flags_of(recipe):
    return run_path_flags(read_lock(ROOT / f"lockfiles/{recipe}.lock.json"))


@pytest.mark.parametrize(
    ("recipe", "folder"), [("cu121-pt231", "cuda_nvrtc"), ("cu130-pt2110", "cu13")]
)
@pytest.mark.parametrize(
    ("name", "installed"),
    [
        ("top.so", "top.so"),
        ("_built_ops/ops/deep/_c.so", "_built_ops/ops/deep/_c.so"),
        ("ops-1.0.data/platlib/ops/_c.so", "ops/_c.so"),
    ],
)
def test_the_real_loader_follows_the_run_path(tmp_path, recipe, folder, name, installed):
    library = link(tmp_path / f"nvidia/{folder}/lib/libnvrtc.so.99")
    module = link(tmp_path / installed, needs=[library], flags=flags_of(recipe))
    load = [sys.executable, "-S", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", module]
    assert b"libnvrtc.so.99" in subprocess.run(load, capture_output=True).stderr
    module.write_bytes(fill_run_path(name, module.read_bytes()))
    subprocess.run(load, check=True)


@pytest.mark.parametrize("recipe", ["cpu-pt231", "cu118-pt231"])
def test_a_torch_without_nvidias_wheels_needs_none(recipe):
    assert flags_of(recipe) == []
