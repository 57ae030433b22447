"""The sbatch script, the Kubernetes Job and the CI workflow that `render` writes."""

import os
import subprocess

import pytest
import yaml

from envbuild.core.platform import Platform
from envbuild.ship.cluster.files import cluster_files
from envbuild.ship.cluster.kubernetes_build import kubernetes_build
from envbuild.solve.plan.ci_matrix import ci_cells
from tests.support.common import write_files
from tests.support.recipes import load_plan, load_plans
from tests.support.registry import needs

CUDA = 'cuda: "11.8"\ntorch: 2.3.1\ngpus: [T4]\npackages: {pytorch3d: 0.7.8, knn_cuda: "0.2"}\n'
CPU = "cuda: cpu\ntorch: 2.3.1\n"
PROBE = ["/opt/env/bin/python", "/opt/envbuild/smoke.py"]


@pytest.fixture
def rendered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text, file="demo.yaml", cell="", suffix=""):
        (tmp_path / file).write_text(text)
        plan = load_plan(file + cell)
        for name, content in cluster_files(
            plan.name + suffix,
            plan.cuda,
            Platform.X86_64,
            ci_cells(plan, suffix.split("-without-")[1:]),
        ).items():
            (tmp_path / name).write_text(content)
        return tmp_path

    return write


def arguments_of(program, argv, folder, **env):
    """Run a script, and give the arguments with which it calls that program."""
    (folder / program).write_text("#!/bin/sh\nprintf '%s\\0' \"$@\"\n")
    (folder / program).chmod(0o755)
    env = {"PATH": f"{folder}:{os.environ['PATH']}", **env}
    return subprocess.check_output(argv, cwd=folder, env=env, text=True).split("\0")[:-1]


@pytest.mark.parametrize("text", [CUDA, CPU], ids=["cuda", "cpu"])
@pytest.mark.parametrize(
    ("linter", "file"), [("shellcheck", "job.sbatch"), ("actionlint", "ci.yml")]
)
def test_linters_accept_them(rendered, text, linter, file):
    needs(linter)
    subprocess.run([linter, rendered(text) / file], check=True)


def test_the_sbatch_script_starts_apptainer_or_pyxis(rendered):
    folder = rendered(CUDA)
    assert "\n#SBATCH --gres=gpu:1\n" in (folder / "job.sbatch").read_text()
    missing = subprocess.run(["bash", "job.sbatch"], capture_output=True, text=True)
    assert missing.returncode == 2 and "demo.sif does not exist" in missing.stderr

    (folder / "demo.sif").touch()
    called = arguments_of("srun", ["bash", "job.sbatch"], folder)
    assert called[1:4] == ["apptainer", "exec", "--nv"]
    assert called[-4:] == [str(folder / "demo.sif"), *PROBE, "--require-gpu"]

    (folder / "my env.sqsh").touch()
    argv = ["bash", "job.sbatch", "python", "a b.py"]
    called = arguments_of("srun", argv, folder, IMAGE="my env.sqsh", MOUNTS="/data:/data")
    assert f"--container-image={folder}/my env.sqsh" in called
    assert f"--container-mounts={folder}:{folder},/data:/data" in called
    assert called[-2:] == ["python", "a b.py"]


@pytest.mark.parametrize("activate", ["bin/activate", "activate"], ids=["prefix", "site"])
def test_the_sbatch_script_activates_an_installed_bundle(rendered, activate):
    folder = rendered(CUDA)
    write_files(folder / "env", {activate: "CONDA_PREFIX=/lab/2"})
    called = arguments_of("srun", ["bash", "job.sbatch"], folder, INSTALLED="env")
    assert called[-3:] == ["python", "/lab/2/share/envbuild/smoke.py", "--require-gpu"]
    assert subprocess.run(["env", "INSTALLED=.", "bash", "job.sbatch"]).returncode == 2


@pytest.mark.parametrize(("text", "gpus"), [(CUDA, 1), (CPU, None)], ids=["cuda", "cpu"])
def test_the_job_asks_for_a_gpu_only_with_cuda(rendered, text, gpus):
    folder = rendered(text, file=f"1.0_{'x' * 58}-long.yaml")
    job = yaml.safe_load((folder / "job.yaml").read_text())
    assert job["metadata"]["name"] == f"1-0-{'x' * 58}"
    (container,) = job["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["limits"].get("nvidia.com/gpu") == gpus
    volumes = {volume["name"]: volume for volume in job["spec"]["template"]["spec"]["volumes"]}
    mounted = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
    assert "persistentVolumeClaim" in mounted[container["workingDir"]]
    assert mounted["/data"]["persistentVolumeClaim"]["readOnly"]
    assert container["command"] == PROBE + ["--require-gpu"] * bool(gpus)


def made_by_ci(folder, gpu_runner=""):
    """The arguments of `envbuild make` in each cell of the matrix."""
    needs("jq")
    jobs = yaml.safe_load((folder / "ci.yml").read_text())["jobs"]
    for step in jobs["plan"]["steps"]:
        if "TWIN" in step.get("env", ()):  # it writes the twin's recipe
            argv = ["bash", "-ec", step["run"]]
            arguments_of("envbuild", argv, folder, RUNNER_TEMP=str(folder), **step["env"])
    (script,) = (step["run"] for step in jobs["make"]["steps"] if step.get("name") == "Make")
    return {
        cell["device"]: arguments_of(
            "envbuild",
            ["bash", "-ec", script],
            folder,
            RUNNER_TEMP=str(folder),
            REQUIRE_GPU=gpu_runner * (cell["device"] == "cuda"),
            **{key.upper(): value for key, value in cell.items()},
        )
        for cell in jobs["make"]["strategy"]["matrix"]["include"]
    }


def test_kubernetes_gets_a_job_for_each_wheel_and_expands_nothing():
    text = kubernetes_build(
        "x" * 70, "./it's $(HOME) 点云.yaml", ["big"], ["ops", "knn-cuda"], Platform.X86_64
    )
    jobs = list(yaml.safe_load_all(text))
    assert [job["metadata"]["labels"]["step"] for job in jobs] == ["wheel", "wheel", "make"]
    names = {job["metadata"]["name"] for job in jobs}
    assert len(names) == 3 and max(map(len, names)) <= 63
    commands = [job["spec"]["template"]["spec"]["containers"][0]["command"] for job in jobs]
    assert commands[1][:4] == ["envbuild", "compile", "./it's $$(HOME) 点云.yaml", "knn-cuda"]
    assert all(command[-2:] == ["--without", "big"] for command in commands)


@pytest.mark.parametrize("text", [CUDA, CPU], ids=["cuda", "cpu"])
def test_the_workflow_makes_the_recipe_for_both_devices(rendered, text):
    calls = made_by_ci(rendered(text, file="it's $(my) 点云😀.yaml"))
    plans = {device: load_plan(recipe) for device, (_, recipe) in calls.items()}
    assert plans["cpu"].cuda is None and plans["cuda"].cuda
    assert plans["cpu"].torch == plans["cuda"].torch == "2.3.1"
    assert plans["cpu"].declared == plans["cuda"].declared


def test_the_workflow_keeps_the_cell_and_what_was_left_out(rendered, tmp_path):
    text = CUDA + 'matrix: {python: ["3.10", "3.11"]}\n'
    (tmp_path / "demo.yaml").write_text(text)
    cell = f"@{load_plans('demo.yaml')[0].cell.label}"
    calls = made_by_ci(rendered(text, cell=cell, suffix="-without-pytorch3d"), gpu_runner="gpu")
    assert calls["cuda"] == [
        "make",
        f"./demo.yaml{cell}",
        "--without",
        "pytorch3d",
        "--require-gpu",
    ]
    assert load_plan(calls["cpu"][1]).python == "3.10"
