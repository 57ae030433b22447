"""Locking takes what the user's own channel offers, and compiles the rest."""

import pytest

from envbuild.core.errors import EnvbuildError
from envbuild.init.channel import ask_channel
from envbuild.init.run import init
from envbuild.lock.io import dump_lock, read_lock
from envbuild.solve.plan.check import check_recipe
from envbuild.solve.plan.completing import completed
from envbuild.solve.plan.locks import plan_with_lock
from envbuild.solve.plan.planning import Impossible, load_cell, plan_wider
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.resolve.channel import Channel, all_compiled
from envbuild.store.downloads import Downloader
from tests.support.channel import LoopbackChannel
from tests.support.common import ROOT, envbuild_json
from tests.support.miniature_environment import fatbin, link
from tests.support.recipes import codes, plan

RECIPE = "torch: 2.3.1\ncuda: 11.8\ntorch_from: conda-forge\ngpus: [T4, RTX 4090]\n"
TORCH = "pytorch >=2.3.0,<2.4.0a0"
CUDA = "cudatoolkit >=11.8,<12"


def on_python(minor):
    return f"python >=3.{minor},<3.{minor + 1}.0a0"


@pytest.fixture
def channel(mirror, monkeypatch, tmp_path):
    """Has torch 2.3.1 for the CPU and for CUDA 11.8, and nothing that is made for it."""
    monkeypatch.chdir(tmp_path)
    channel = LoopbackChannel(mirror)
    channel.take_over(monkeypatch, tmp_path)
    for name in ("libstdcxx-ng", "numpy", "scipy", "iopath", "pillow", "tabulate"):
        channel.add(f"{name}-14-h1_0")
    channel.add("cudatoolkit-11.8.0-h1_0")
    for minor in (10, 11):
        channel.add(f"python-3.{minor}.9-h1_0")
        channel.add(f"pytorch-2.3.1-cpu_mkl_py3{minor}h1_0", on_python(minor))
        channel.add(f"pytorch-2.3.1-cuda118_py3{minor}h1_0", on_python(minor), CUDA)
    return channel


@pytest.fixture
def add_library(channel, tmp_path):
    """Add a build for CUDA 11.8 whose kernels were compiled to `code`."""

    def add(stem, *depends, code="sm_75 sm_86 compute_86", minor=11):
        link(tmp_path / "_C.so", device=fatbin(code) if code else b"")
        files = {f"lib/python3.{minor}/site-packages/ops/_C.so": (tmp_path / "_C.so").read_bytes()}
        return channel.add(stem, on_python(minor), TORCH, CUDA, *depends, files=files)

    return add


@pytest.fixture
def settle(empty_cache):
    return lambda text, stored=None: Channel(Downloader(empty_cache), stored).settle(plan(text))


def taken(settled):
    return {name: build.file for name, build in settled.choice.ready_builds.items()}


def compiled(settled):
    return [source.name for source in settled.sources]


def test_a_fitting_build_comes_before_the_source_and_brings_a_torchvision(add_library, settle):
    file = add_library("pytorch3d-0.7.7-cuda118py311h1_0", "torchvision")
    add_library("torchvision-0.18.1-cuda118py311h1_0")
    settled = settle(RECIPE + "packages: [pytorch3d, timm]")
    assert (taken(settled), compiled(settled)) == ({"pytorch3d": file}, [])
    assert {"pytorch3d 0.7.7.*", "torchvision 0.18.1.*"} <= set(settled.conda)
    assert settled.choice.ready_builds["pytorch3d"].machine_code == (75, 86)


@pytest.mark.parametrize(
    "code", ["sm_86", "sm_75 compute_75", "compute_75", ""], ids=["newer", "older", "ptx", "none"]
)
def test_a_build_that_lacks_machine_code_for_one_gpu_is_compiled(add_library, settle, code):
    add_library("pytorch3d-0.7.7-cuda118py311h1_0", code=code)
    settled = settle(RECIPE + "pytorch3d: 0.7.7")
    assert (taken(settled), compiled(settled)) == ({}, ["pytorch3d"])
    assert settled.toolchain.nvcc == "11.8"


def test_the_newest_build_that_works_is_taken(add_library, settle):
    add_library("pytorch3d-0.7.9-cuda118py311h1_0", "absent")
    add_library("pytorch3d-0.7.7-cuda118py311h1_1", code="sm_86")
    works = add_library("pytorch3d-0.7.7-cuda118py311h1_0")
    add_library("pytorch3d-0.7.6-cuda118py311h1_0")
    assert taken(settle(RECIPE + "pytorch3d:")) == {"pytorch3d": works}


@pytest.mark.parametrize(
    "needs",
    [
        (on_python(11), TORCH),
        (on_python(11), CUDA),
        (on_python(11), CUDA, "pytorch >=2.1.0,<2.2.0a0"),
        (on_python(11), TORCH, "cuda-version >=12.0,<13"),
        (on_python(11), TORCH, CUDA, "pytorch * cpu*"),
        (on_python(9), TORCH, CUDA),
        (on_python(11), TORCH, CUDA, "__glibc >=2.39"),
    ],
    ids=["cpu", "namesake", "torch", "cuda", "device", "python", "glibc"],
)
def test_a_build_for_something_else_is_not_even_downloaded(channel, settle, mirror, needs):
    file = channel.add("pytorch3d-0.7.7-py311h1_0", *needs)
    assert compiled(settle(RECIPE + "pytorch3d:")) == ["pytorch3d"]
    assert not [path for path, _ in mirror.requests if path.endswith(file)]


@pytest.mark.parametrize("entry", ["0.7.8", "{env: {A: 1}}"])
def test_the_recipes_own_version_and_settings_stand(add_library, settle, entry):
    add_library("pytorch3d-0.7.7-cuda118py311h1_0")
    settled = settle(RECIPE + f"packages: {{pytorch3d: {entry}}}")
    assert (taken(settled), compiled(settled)) == ({}, ["pytorch3d"])


@pytest.mark.parametrize(("bound", "is_taken"), [("==14.*", True), ("!=14.*", False)])
def test_a_build_must_install_beside_the_recipes_bounds(add_library, settle, bound, is_taken):
    add_library("pytorch3d-0.7.7-cuda118py311h1_0")
    assert bool(taken(settle(RECIPE + f"packages: [pytorch3d, 'pillow{bound}']"))) == is_taken


def test_an_open_python_is_the_one_with_least_to_compile(add_library, settle):
    assert settle(RECIPE + "pytorch3d:").python == "3.11"
    add_library("pytorch3d-0.7.7-cuda118py310h1_0", minor=10)
    assert settle(RECIPE + "pytorch3d:").python == "3.10"


def test_a_build_that_would_bring_a_twin_of_a_compiled_library_is_left(add_library, settle):
    add_library("pytorch_scatter-2.1.2-cuda118py311h1_0", code="sm_86")
    sparse = add_library("pytorch_sparse-0.6.18-py311h1_0", "pytorch_scatter")
    assert compiled(settle(RECIPE + "torch_sparse:")) == ["torch-scatter", "torch-sparse"]
    scatter = add_library("pytorch_scatter-2.1.2-cuda118py311h1_1")
    settled = settle(RECIPE + "torch_sparse:")
    assert taken(settled) == {"torch-scatter": scatter, "torch-sparse": sparse}
    assert compiled(all_compiled(settled)) == ["torch-scatter", "torch-sparse"]


def test_a_library_that_only_a_wheel_needs_is_asked_for_too(add_library, settle, empty_cache):
    file = add_library("pytorch_cluster-1.6.3-py311h1_0")
    narrow = settle(RECIPE)
    need = Dependency("torch-cluster", narrow.cell.recipe.places["torch"])
    wider = Channel(Downloader(empty_cache)).settle(plan_wider(narrow, [need], needs_nvcc=False))
    assert taken(wider) == {"torch-cluster": file}


def test_a_torch_that_no_row_names_is_taken_from_the_channel(channel, settle):
    channel.add("python-3.13.1-h1_0")
    channel.add("pytorch-2.3.1-cuda124_py313h1_0", on_python(13))
    settled = settle("torch: 2.3.1\ncuda: 12.4")
    assert (settled.torch_source, settled.cuda, settled.python) == ("conda-forge", "12.4", "3.13")


def test_what_the_channel_lacks_comes_from_the_next_source_or_is_refused(channel, settle):
    channel.add("pytorch-2.2.2-cpu_mkl_py311h1_0", on_python(11), "absent")
    assert settle("torch: 2.2.2\ncuda: cpu").torch_source == "pytorch"
    assert settle("torch: 2.3.1\ncuda: 11.8\ntorchaudio:").torch_source == "pytorch"
    for text, code in [
        ("torch: 2.3.1\ncuda: 12.4", "torch-cuda-mismatch"),
        (RECIPE + "python: 3.12", "torch-python-mismatch"),
        (RECIPE + "pip: [timm]", "package-mismatch"),
        (RECIPE + "pytorch3d: 0.6.2", "package-unknown-version"),
    ]:
        with pytest.raises(Impossible, match="The nearest that works") as caught:
            settle(text)
        assert caught.value.code == code


def test_init_chooses_only_a_build_that_the_channel_can_install(channel, settle, tmp_path):
    for minor, needs in [(10, ()), (11, ("absent",))]:
        channel.add(f"torchvision-0.18.1-cpu_py3{minor}h1_0", on_python(minor), TORCH, *needs)
    (tmp_path / "requirements.txt").write_text("torch==2.3.1\ntorchvision\n")
    written = init(tmp_path, gpus=["cpu"], ask_channel=ask_channel)
    settled = settle(written.file.read_text())
    assert (settled.torch_source, settled.python) == ("conda-forge", "3.10")


def test_a_channel_that_fails_is_not_taken_for_an_empty_one(channel, settle, mirror):
    mirror.files["/conda-forge/linux-64/repodata.json"] = 403
    with pytest.raises(EnvbuildError, match="cannot be read"):
        settle("torch: 2.3.1\ncuda: cpu")


def test_the_last_locks_choices_are_kept_unasked(channel, settle, mirror):
    stored = read_lock(ROOT / "lockfiles/cpu-pt200.lock.json")
    settled = settle("cuda: cpu\npackages: [pytorch3d]\npip: [einops]", stored)
    assert (settled.torch, settled.python, mirror.requests) == ("2.0.0", "3.9", [])
    assert taken(settled)["pytorch3d"].startswith("pytorch3d-0.7.4-cpu")


def test_a_gpu_that_the_locked_build_lacks_makes_the_lock_stale(add_library, settle, tmp_path):
    file = add_library("pytorch3d-0.7.7-cuda118py311h1_0")
    settled = settle(RECIPE + "pytorch3d:")
    lock = read_lock(ROOT / "lockfiles/cu118-pt231.lock.json")
    ready = lock.conda[0].model_copy(update={"name": "pytorch3d", "version": "0.7.7", "file": file})
    lock = completed(
        lock.model_copy(update={"conda": (*lock.conda, ready), "sources": ()}), settled
    )
    (tmp_path / "r.lock.json").write_text(dump_lock(lock))
    assert plan_with_lock(load_cell("r.yaml")).lock.machine_code == {"pytorch3d": (75, 86)}
    (found,) = check_recipe("r.yaml", gpus=["V100"])
    assert ("extension-lacks-gpu-arch", "error") in codes(found)
    assert found.findings[0].package == "pytorch3d"

    again = settle(RECIPE.replace("T4", "V100") + "pytorch3d:", lock)
    assert plan_with_lock(again.cell).lock is None
    assert compiled(again) == ["pytorch3d"]


def test_the_flagship_names_the_channels_build_only_if_it_would_work(add_library, tmp_path):
    def commands():
        variables = {"GIT_ALLOW_PROTOCOL": "file", "ENVBUILD_CACHE": tmp_path / "other-cache"}
        failure = envbuild_json("make", "cu118-pt231", "--engine=host", env=variables, expect=1)
        lines = failure["error"]["fix"].splitlines()
        return [line.split()[-1] for line in lines if "envbuild make cu118-pt231 --" in line]

    usual = ["pytorch3d=PATH", "pytorch3d=ADDRESS", "pytorch3d"]
    add_library("pytorch3d-0.7.7-cuda118py311h1_0", code="sm_86")
    assert commands() == usual
    add_library("pytorch3d-0.7.7-cuda118py311h1_1", code="sm_75 sm_80 sm_86 compute_86")
    assert commands() == ["pytorch3d=conda-forge", *usual]
