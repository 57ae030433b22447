"""`check` refuses what cannot work, and what it names in its place does work."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from envbuild.lock.io import dump_lock, read_lock
from envbuild.solve.plan.check import check_recipe
from envbuild.solve.plan.completing import with_recipe_hashes
from envbuild.solve.plan.planning import Impossible
from envbuild.solve.recipe.loader import shipped_recipes
from tests.support.common import ROOT, envbuild, envbuild_json
from tests.support.recipes import codes, load_plan, plan, verdict, write

# The last line is the one at fault. Then the code, and parts of the cause and the fix.
IMPOSSIBLE = [
    ("torch: 2.8\ncuda: 11.8", "torch-cuda-mismatch", "only for CUDA 12.6, 12.8", "CUDA 12.6"),
    ("cuda: 11.9", "torch-cuda-mismatch", "no build for CUDA 11.9", "works: CUDA 11.8"),
    ("torch: 2.3.1\ntorch_from: pypi\ncuda: 11.8", "torch-cuda-mismatch", "PyPI", "conda-forge"),
    ("torch: 2.99\ncuda: 10.2", "torch-cuda-mismatch", "no build for CUDA 10.2", "works: CUDA 13"),
    ("torch: 2.3.1\npython: 3.13", "torch-python-mismatch", "3.8, 3.9", "Python 3.12"),
    ("torch: 2.99\npython: 3.7", "torch-python-mismatch", "Python 3.7", "works: CUDA 13"),
    ("python: 3.6", "torch-python-mismatch", "Python 3.6", "Python 3.7"),
    ("torch: 2.3.7", "torch-unknown", "no release", "torch 2.3.1"),
    ("torch: 1.4.0", "torch-unknown", "from 1.9.0", "torch 1.9.1"),
    ("torch: 2.8\nglibc: 2.17", "glibc-too-old", "needs glibc 2.28", "torch 2.6.0"),
    ("torch: 2.3.1\ntorchvision: 0.15.1", "package-mismatch", "0.18.1", "torchvision 0.18.1"),
    ("torch: 2.3.1\npytorch3d: 0.7.4", "package-mismatch", "does not compile", "pytorch3d 0.7.9"),
    ("torch: 2.99\npytorch3d: 0.7.9", "package-mismatch", "does not compile", "torch 2.13"),
    ("torch: 2.1\nnvcc: 12.4\npytorch3d: 0.7.5", "package-mismatch", "nvcc 12.4", "Remove `nvcc`"),
    ("torch: 2.3.1\npytorch3d: 0.6.2", "package-unknown-version", "`git`", "pytorch3d 0.7.9"),
    ("torch_from: pytorch\ncuda: 11.8\ntorch: 2.0.0", "torch-build-faulty", "cuDNN", "works: "),
    ("torch: 2.13.0\ncuda: 13.2\ntorchaudio:", "package-mismatch", "torchaudio", "CUDA 13.0"),
    ("torch: 2.3.1\ncuda: cpu\ntorchvision: 0.15.1", "package-mismatch", "0.15.1", "0.18.1"),
    ("cuda: cpu\npip: [flash-attn]", "package-needs-cuda", "CUDA code", "works: CUDA"),
    ("torch: 2.3.1\ngcc: 7", "gcc-too-old", "gcc 7", "gcc 9"),
    ("torch: 2.3.1\nnvcc: 12.7", "no-nvcc", "nvcc 12.7", "toolchain: IMAGE"),
    ("torch: 2.0.0\nnvcc: 11.3", "no-nvcc", "nvcc 11.3", "toolchain: IMAGE"),
    ("pip: [a>2, a<1]", "bound-conflict", "no version meets a<1,>2", "Remove one"),
    ("cuda: 13.0\ngpus: V100", "torch-lacks-gpu-arch", "V100 (sm_70)", "works: CUDA 12."),
    ("torch: 1.9.0\ncuda: 10.2\ngpus: 3090", "torch-lacks-gpu-arch", "sm_86", "CUDA 11.1"),
    ("gpus: [K80, RTX 5090]", "torch-lacks-gpu-arch", "K80", "split the recipe"),
    ("gpus: [A100, GH200]", "gpu-needs-arm", "ARM", "platform: linux-aarch64"),
    ("platform: linux-64\ngpus: GH200", "gpu-needs-arm", "for x86-64", "recipe of its own"),
    ("gpus: GH200\ntorch: 2.8.0", "torch-cuda-mismatch", "2.8.0 for ARM", "torch 2.11.0"),
    ("gpus: GH200\ncuda: 12.6", "torch-cuda-mismatch", "only for CUDA 13", "works: CUDA 13"),
    ("gpus: GH200\ntorch_from: conda-forge", "torch-source-lacks-arm", "PyPI", "from PyPI"),
    ("gpus: GH200\npip: [spconv]", "package-lacks-arm", "only for x86-64", "ARM wheel"),
    ("gpus: GH200\ndev: true", "dev-without-compilers", "ARM", "Remove `dev`"),
    ("driver: 525\ngpus: RTX 5090", "driver-too-old-for-gpu", "driver 525", "570.26"),
    ("packages: {a: ./nowhere}", "source-missing", "nowhere, which is missing", "relative"),
]


@pytest.mark.parametrize(("text", "code", "cause", "fix"), IMPOSSIBLE)
def test_refusals(text, code, cause, fix):
    found = verdict(text)
    first = found.findings[0]
    assert not found.ok
    assert (first.code, first.severity) == (code, "error")
    assert (first.file, first.line) == ("r.yaml", text.count("\n") + 1)
    assert cause in first.cause
    assert fix in first.fix


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("torch: 2.99", "not-in-tables"),
        ("torch: 2.99\ntorchvision: 0.99", "not-in-tables"),
        ("torch: 2.3.1\npytorch3d: 0.8.0", "not-in-tables"),
        ("torch: 2.10\npytorch3d: 0.7.9", "package-untested"),
        ("torch: 2.14\npytorch3d: https://example.com/pytorch3d.git", "package-untested"),
        ("torch: 1.9.0\npointnet2_ops:", "no-nvcc"),
    ],
)
def test_what_is_only_unknown_is_a_warning(text, code):
    found = verdict(text)
    assert found.ok
    assert codes(found) == [(code, "warning")]


@pytest.mark.parametrize(
    "text",
    [
        "torch: 2.3.1\ncuda: 12.0",
        "torch: 2.3.1\ncuda: 12.4",
        "torch: 2.2.2\ncuda: cpu",
        "torch: 2.1.2\ncuda: cpu\npython: 3.12",
        "torch: 2.1.2\ncuda: cpu\ntorchvision: 0.16.1",
        "torch: 2.14.1\ncuda: 13.0\ntorch_from: conda-forge\npytorch3d: 0.7.9",
        "torch: 1.12.1\ncuda: cpu\npytorch3d: 0.6.2",
        "extends: cu118-pt231\npip: [timm]",
    ],
)
def test_what_only_the_channel_can_tell_is_left_to_locking(text):
    found = verdict(text)
    assert (found.ok, found.torch_source) == (True, "conda-forge")
    assert {"channel-not-asked", "not-in-tables"} & {finding.code for finding in found.findings}


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("a-1-cp310-cp310-linux_x86_64.whl", [("wheel-for-other-python", "error")]),
        ("a-1+pt2.1.0cu118-cp311-cp311-linux_x86_64.whl", [("wheel-for-other-torch", "warning")]),
        ("a-1+pt2.3.1cu121-cp311-cp311-manylinux_2_28_x86_64.whl", []),
    ],
)
def test_a_wheel_on_disk_is_checked_by_its_name(tmp_path, file, expected):
    (tmp_path / file).touch()
    found = verdict(f"python: 3.11\ntorch: 2.3.1\ncuda: 12.1\npackages: {{a: {tmp_path / file}}}")
    assert codes(found) == expected


def test_cuda_10_needs_a_toolchain_image_only_to_compile():
    assert codes(verdict("torch: 1.9.0\nknn_cuda:")) == []
    found = verdict("torch: 1.9.0\ngpus: T4\npointnet2_ops:\ntoolchain: example.com/cuda:10.2")
    assert (codes(found), found.nvcc) == ([], "10.2")


@pytest.mark.parametrize(
    ("gpus", "package", "torch", "cuda", "architectures"),
    [
        ("RTX 5060", "pytorch3d", "2.8.0", "12.8", ("12.0+PTX",)),
        ("GTX 1080 Ti", "pytorch3d", "2.7.1", "12.6", ("6.1+PTX",)),
        ("V100, H100", "pointnet2_ops", "2.10.0", "12.8", ("7.0", "9.0+PTX")),
        ("K80", "pointnet2_ops", "2.0.1", "11.7", ("3.7+PTX",)),
    ],
)
def test_gpus_and_packages_alone_get_the_newest_set_that_works(
    gpus, package, torch, cuda, architectures
):
    found = verdict(f"gpus: {gpus}\npackages: [{package}, knn_cuda]")
    assert (found.torch, found.cuda, found.torch_source) == (torch, cuda, "pypi")
    assert (found.architectures, found.findings) == (architectures, [])


@pytest.mark.parametrize(
    ("text", "torch", "cuda", "source"),
    [
        ("gpus: A100\ndriver: 470", "2.0.1", "11.7", "pypi"),
        ("gpus: A100\nglibc: 2.17", "2.6.0", "12.4", "pypi"),
        ("cuda: 11", "2.0.1", "11.7", "pypi"),
        ("torch: 2.3.1\ncuda: 11.8", "2.3.1", "11.8", "conda-forge"),
        ("torch: 2.3.1\ncuda: 11.8\ntorchaudio:", "2.3.1", "11.8", "conda-forge"),
        ("torch: 2.7\ngpus: RTX 5060", "2.7.1", "12.8", "pytorch"),
    ],
)
def test_the_first_source_that_fits_is_taken(text, torch, cuda, source):
    found = verdict(text)
    assert (found.torch, found.cuda, found.torch_source, found.ok) == (torch, cuda, source, True)


NAMED = re.compile(
    r"(?:works|index): (?:CUDA|cuda:) (\S+), torch (\S+) from (\w+)[^,]*, Python (3\.\d+)"
    r"((?:, [\w-]+ [\d.]*\d)*)"
)
SOURCE = {"PyPI": "pypi", "conda": "conda-forge", "PyTorch": "pytorch"}
CHOICES = {
    "torch": ["1.9.0", "1.12", "1.13.1", "2.0.0", "2.3.1", "2.7", "2.11", "2.14", "2.99", "<2"],
    "cuda": ["cpu", "10.2", "11", "11.3", "11.8", "12.0", "12.1", "12.8", "13.0"],
    "python": ["3.7", "3.9", "3.11", "3.14"],
    "torch_from": ["pypi", "conda-forge", "pytorch"],
    "gpus": ["K80", "P100", "T4", "RTX 4090", "V100, H100", "RTX 5060"],
    "driver": ["570.26", "600"],
    "glibc": ["2.17", "2.41"],
    "pytorch3d": ["", "0.7.2", "0.7.5", "0.7.8"],
    "torchvision": ["", "0.18.1"],
}
OPTIONAL = {key: st.sampled_from(values) for key, values in CHOICES.items()}


@settings(max_examples=400, suppress_health_check=list(HealthCheck))
@given(st.fixed_dictionaries({}, optional=OPTIONAL).filter(bool))
def test_every_refusal_names_a_set_that_then_passes(recipe):
    for finding in verdict(json.dumps(recipe)).findings:
        named = NAMED.findall(finding.fix)
        if finding.code.startswith(("torch-", "package-mismatch", "driver-too-old", "glibc-too-o")):
            assert named or "No one torch build" in finding.fix
        for cuda, torch, source, python, moved in named:
            change = {"cuda": cuda, "torch": torch, "torch_from": SOURCE[source], "python": python}
            change |= dict(one.split() for one in moved.split(", ")[1:])
            assert verdict(json.dumps(recipe | change)).ok


def test_the_usual_set_is_refused_for_an_rtx_5060():
    shown = envbuild("check", "cu118-pt231", "--gpu", "RTX 5060", expect=1).stdout
    assert "CUDA 12.8" in shown
    assert "torch 2.7" in shown
    answer = envbuild_json("check", "cu118-pt231", "--gpu", "RTX 4090")
    assert (answer["ok"], answer["findings"]) == (True, [])
    assert answer["environments"][0]["architectures"][-1] == "8.9+PTX"


def test_torch_through_ptx_is_an_error_unless_allowed():
    text = "torch: 2.3.1\ncuda: 11.8\ntorch_from: conda-forge\ngpus: RTX 5060"
    assert codes(verdict(text)) == [("torch-ptx-only", "error")]
    assert codes(verdict(text, allow_ptx=True))[0] == ("torch-ptx-only", "warning")
    envbuild("check", "r.yaml", "--allow-ptx", "--driver", "570")
    old = verdict(text, allow_ptx=True, driver="470")
    assert ("ptx-newer-than-driver", "error") in codes(old)


def test_a_cpu_recipe_is_refused_for_a_gpu():
    assert codes(verdict("cuda: cpu", gpus=["T4"])) == [("torch-lacks-cuda", "error")]


def test_several_gpus_in_one_option():
    found = verdict("torch: 2.11", gpus=["V100, T4", "P100"])
    assert [finding.gpu for finding in found.findings] == ["V100", "P100"]


def test_the_locked_build_is_judged_in_place_of_the_newest():
    assert verdict("knn_cuda:", gpus=["RTX 5060"]).ok
    older = with_recipe_hashes(
        read_lock(ROOT / "lockfiles/cu121-pt231.lock.json"), load_plan("r.yaml")
    )
    Path("r.lock.json").write_text(dump_lock(older))
    (found,) = check_recipe("r.yaml", gpus=["RTX 5060"])
    assert (found.ok, found.locked, found.torch) == (False, True, "2.3.1")
    assert "--upgrade" in found.findings[0].fix


def test_planning_fails_as_a_check_does():
    with pytest.raises(Impossible, match="The nearest that works") as caught:
        plan("torch: 2.8\ncuda: 11.8")
    assert caught.value.exit_code == 1


@pytest.mark.parametrize("lock", [True, False], ids=["locked", "unlocked"])
@pytest.mark.parametrize("name", shipped_recipes())
def test_shipped_recipes_pass(name, lock):
    (found,) = check_recipe(name if lock else write(f"extends: {name}"))
    allowed = {"no-nvcc"} if found.cuda == "10.2" else {"package-untested"}
    if found.torch_source == "conda-forge" and not found.locked:
        allowed |= {"channel-not-asked", "not-in-tables"}
    assert found.ok
    assert {finding.code for finding in found.findings} <= allowed


def test_list_shows_each_recipe_and_whether_it_is_locked():
    listed = {one["name"]: one for one in envbuild_json("list")["recipes"]}
    assert list(listed) == list(shipped_recipes())
    assert listed["cpu-pt200"]["lock"] == "current"
    assert listed["cpu-pt200"]["proven"] == load_plan("cpu-pt200").cell.proven
    assert re.search(r"(?m)^cpu-pt200 +3\.9 +cpu +2\.0\.0 +current", envbuild("list").stdout)
