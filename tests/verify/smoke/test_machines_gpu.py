"""A machine that has a GPU. A script plays nvidia-smi, and torch is a stand-in that sees none."""

import json
import sys

import pytest

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import listening
from envbuild.lock.io import read_lock
from envbuild.pipeline.build import Build
from envbuild.pipeline.steps.own_gpu import warn_of_unusable_gpu
from tests.support.common import ROOT, request_for, write_files
from tests.support.planted_faults import only, probe_in, run_probe
from tests.support.small_bundle import fake_programs

A100 = "NVIDIA A100-SXM4-40GB, 550.54.15, 8.0"
V100 = "Tesla V100-SXM2-16GB, 550.54.15, 7.0"
TORCH = """
import os, sys, types, warnings
__version__ = "2.3.1"
version = sys.modules["torch.version"] = types.SimpleNamespace(cuda="11.8")
def is_available():
    if "DRIVER_SAYS" in os.environ:
        warnings.warn(os.environ["DRIVER_SAYS"])
    return False
cuda = types.SimpleNamespace(is_available=is_available)
"""


def nvidia_smi(folder, *rows):
    return fake_programs(folder / "bin", nvidia_smi="".join(f"echo '{row}'\n" for row in rows))


@pytest.mark.parametrize(
    ("listed", "arguments", "variables", "status", "says"),
    [
        ([A100], [], {}, "failed", "this machine has NVIDIA A100-SXM4-40GB, but torch sees no"),
        ([A100], [], {"DRIVER_SAYS": "The driver is too old. Update."}, "failed", "is too old)"),
        ([A100], [], {"CUDA_VISIBLE_DEVICES": ""}, "skipped", "CUDA_VISIBLE_DEVICES is ''"),
        ([A100], ["--skip-gpu=it is for others"], {}, "skipped", "it is for others"),
        ([], ["--machine-gpu=T4"], {}, "failed", "this machine has T4"),
        (["No devices were found"], [], {}, "skipped", "torch sees no GPU"),
    ],
)
def test_smoke_py_fails_where_torch_cannot_see_the_gpu(
    tmp_path, listed, arguments, variables, status, says
):
    site = write_files(tmp_path / "site", {"torch.py": TORCH})
    env = {"PATH": nvidia_smi(tmp_path, *listed)["PATH"], "CUDA_VISIBLE_DEVICES": "0", **variables}
    probe = probe_in(tmp_path / "probe", cuda="11.8")
    results = run_probe(
        sys.executable, tmp_path, *only("gpu"), *arguments, probe=probe, path=[site], env=env
    )
    assert (results["gpu", "cuda"]["status"], results.code) == (status, int(status == "failed"))
    assert says in results["gpu", "cuda"]["reason"]


@pytest.fixture
def reason_on(tmp_path, monkeypatch):
    """Ask for the flagship's lock and GPUs, on a machine whose nvidia-smi prints these rows."""

    def ask(*rows, require_gpu=False):
        monkeypatch.setenv("PATH", nvidia_smi(tmp_path, *rows)["PATH"])
        request = request_for("cu118-pt231", tmp_path, require_gpu=require_gpu)
        lock = read_lock(ROOT / "lockfiles/cu118-pt231.lock.json")
        build = Build(lock, request.target, (), None, request.options, None, None)
        return warn_of_unusable_gpu(build)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return ask


def test_a_gpu_that_the_recipe_is_not_for_is_named_before_compiling(reason_on):
    with listening((events := []).append):
        reason = reason_on(V100)
    assert "Tesla V100-SXM2-16GB (sm_70), is not among the recipe's `gpus`" in reason
    assert [event.text for event in events] == [f"{reason}, so the GPU checks will be skipped"]
    with pytest.raises(EnvbuildError, match="--require-gpu, but this machine's GPU"):
        reason_on(V100, require_gpu=True)


def test_only_the_gpu_that_the_checks_would_use_counts(reason_on, monkeypatch):
    assert reason_on(A100) == reason_on(V100, A100) == reason_on() == ""
    assert "440.33.01, is too old for CUDA 11.8" in reason_on("Tesla T4, 440.33.01")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert "V100" in reason_on(V100, A100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert reason_on(V100) == ""


def test_make_passes_on_a_machine_whose_gpu_the_recipe_is_not_for(lab, tmp_path):
    lab.write(cuda="12.1", torch="2.1.2", gpus="A100")
    made = lab("make", "--json", "--no-bundle", env=nvidia_smi(tmp_path, V100))
    assert made.stderr.index("so the GPU checks will be skipped") < made.stderr.index("download")
    on_gpu = [check for check in json.loads(made.stdout)["checks"] if check["device"] == "cuda"]
    assert {(check["status"], "V100" in check["reason"]) for check in on_gpu} == {("skipped", True)}
