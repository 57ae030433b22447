"""A recipe's platform: how it is written or implied, and what follows from it."""

import pytest

from envbuild.core.errors import EnvbuildError
from envbuild.core.platform import Platform
from envbuild.lock.cross import cross_tools
from envbuild.lock.io import read_lock
from envbuild.source.packaging.wheel_tags import best_wheel
from tests.support.common import ROOT
from tests.support.recipes import codes, plan, refusal, verdict

ARM, X86 = Platform.AARCH64, Platform.X86_64


@pytest.fixture
def machine(monkeypatch):
    """No test can change this machine's processor, so its name is changed."""
    return lambda name: monkeypatch.setattr("platform.machine", lambda: name)


@pytest.mark.parametrize(
    ("text", "platform"),
    [
        ("gpus: H100", X86),
        ("gpus: [GH200, DGX Spark]", ARM),
        ("gpus: NVIDIA GH200 480GB", ARM),
        ("gpus: [H100, GB200]\nplatform: linux-aarch64", ARM),
        ("platform: Linux/ARM64", ARM),
        ("platform: aarch64\ncuda: cpu", ARM),
        ("platform: x86_64", X86),
    ],
)
def test_it_is_written_or_implied(text, platform):
    found = verdict(text)
    assert found.ok and found.platform is platform


def test_another_system_is_refused_with_its_line():
    error = refusal("torch: 2.3.1\nplatform: osx-arm64")
    assert error.where.line == 2 and "linux-aarch64" in error.fix


def test_only_arm_changes_what_a_lock_is_held_to():
    meanings = [plan(f"torch: 2.11.0\n{text}").meaning for text in ("", "platform: linux-64")]
    assert meanings[0] == meanings[1] != plan("torch: 2.11.0\ngpus: GH200").meaning


def test_markers_and_wheels_are_judged_for_the_target():
    text = """pip: ['a; platform_machine == "aarch64"', 'b; platform_machine == "x86_64"']"""
    assert {"a", "b"} & set(plan(f"gpus: GH200\n{text}").pip) == {"a"}
    wheels = [f"a-1-cp312-cp312-manylinux2014_{one.machine}.whl" for one in (X86, ARM)]
    assert [best_wheel(wheels, "3.12", "2.28", one) for one in (X86, ARM)] == wheels


@pytest.mark.parametrize("builder", [X86, ARM])
def test_the_compilers_are_planned_for_the_machine_that_builds(machine, builder):
    machine(builder.machine)
    text = "gpus: GH200\ntorch: 2.11.0\npackages: [pointnet2_ops]"
    toolchain = plan(text).toolchain
    assert toolchain.builder is builder and "nvidia-cuda-nvcc==13.0.*" in toolchain.wheels
    assert any(spec.startswith("python ") for spec in toolchain.conda) == (builder is X86)
    with_base = codes(verdict(f"{text}\nbase: example/own:1"))
    assert (("image-needs-arm", "error") in with_base) == (builder is X86)


def test_a_lock_needs_its_cross_tools_only_on_x86_64(machine):
    arm = read_lock(ROOT / "lockfiles/cu130-pt2110-arm.lock.json")
    machine("x86_64")
    assert cross_tools(arm) == arm.cross is not None
    with pytest.raises(EnvbuildError, match="tools run on ARM"):
        cross_tools(arm.model_copy(update={"cross": None}))
    machine("aarch64")
    assert cross_tools(arm) is None
    with pytest.raises(EnvbuildError, match="an ARM machine cannot build"):
        cross_tools(read_lock(ROOT / "lockfiles/cpu-pt200.lock.json"))
