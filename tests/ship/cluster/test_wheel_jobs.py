"""The missing wheel as the unit of work: on a real Slurm, in the rendered files, and by hand."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from envbuild.core.platform import Platform
from envbuild.pipeline.commands.compile import MissingWheel, independent_groups
from envbuild.ship.cluster.files import cluster_files
from envbuild.store.place import cache_root
from tests.support.common import (
    WITHOUT_WHEELS,
    commit_all,
    envbuild_json,
    link_cache,
    write_files,
)
from tests.support.registry import needs
from tests.support.slurm import wait_for
from tests.support.tiny import module_source, setup_script

ON_SLURM = ("--slurm", "--partition", "mixed", "--offline", "--engine", "host", "--no-bundle")
OPS = {"path": "ops", "build_requires": ["base"]}


def sources(lab, *names):
    """C extensions whose wheels no cache has. The build of `ops` imports `base`."""
    files = {}
    for name in names:
        head = "import os, time\ntime.sleep(int(os.environ.get('SECONDS', 0)))\n"
        if name == "ops":
            head += "import base\n"
        extension = f"name='{name}', ext_modules=[Extension('{name}', ['{name}.c'])]"
        files[f"{name}/setup.py"] = head + setup_script(extension)
        files[f"{name}/{name}.c"] = module_source(name, head=f"// {lab.name}")
    return files


def job_logs(lab):
    return {path: path.read_text() for path in lab.out.glob("slurm/*/*_log.out")}


def compiled_in(log):
    return re.findall(r" - compile (\w+)$", log, re.MULTILINE)


@pytest.fixture
def two_nodes(slurm):
    """Slurm, with room for one job on each of its two nodes."""
    options = ("--parsable", "--cpus-per-task=14", "--mem=10M", "--output=/dev/null")
    job = slurm.ask("sbatch", *options, "--job-name=filler", "--wrap=sleep 3600")
    slurm.running_job("filler")
    yield slurm
    slurm.ask("scancel", job)


@pytest.mark.full
def test_a_matrix_compiles_each_wheel_once_and_a_killed_job_loses_no_other(two_nodes, lab):
    slurm = two_nodes
    flavours = [{"ops": OPS | {"env": {"SECONDS": seconds}}} for seconds in ("0", "6")]
    lab.write(
        sources(lab, "base", "ops"),
        packages={"base": {"path": "base"}},
        matrix={"packages": flavours, "env": [{"CELL": "a"}, {"CELL": "b"}]},
        smoke=["python -c 'import base, ops'"],
    )
    # The nodes have no network.
    names = [cell["name"] for cell in json.loads(lab("download", "--json").stdout)]
    locks = [json.loads((lab.folder / f"{name}.lock.json").read_text()) for name in names]
    slow = [
        name
        for name, lock in zip(names, locks, strict=True)
        if '"SECONDS": "6"' in json.dumps(lock)
    ]
    slow_cell = f"{lab.recipe}@{slow[0].removeprefix(f'{lab.name}-')}"
    _, doomed = envbuild_json("compile", slow_cell, "--missing", "--engine", "host")["missing"]
    assert (len(names), len(slow), doomed["package"]) == (4, 2, "ops")

    with ThreadPoolExecutor() as pool:
        first_run = pool.submit(lab.make, *ON_SLURM, expect=1)
        job = slurm.running_job(f"envbuild-ops-{doomed['key'][:8]}")
        (log,) = wait_for(lambda: list(lab.out.glob(f"slurm/*/{job}_0_log.out")))
        wait_for(lambda: compiled_in(log.read_text()))
        slurm.ask("scancel", job)
        queue = slurm.ask("squeue", "-h", "--states=all", "-p", "mixed", "-o", "%j %N")
        statuses = {result["name"]: result["status"] for result in first_run.result()}
    assert statuses == {name: "failed" if name in slow else "passed" for name in names}
    assert set(re.findall(r"envbuild-ops-\w+ (\w+)", queue)) == {"plain", "carded"}
    first_logs = job_logs(lab)
    by_job = Counter(tuple(compiled_in(log)) for log in first_logs.values())
    assert by_job == {("base",): 1, ("ops",): 2, (): 2}  # two cells got no job

    assert [result["status"] for result in lab.make(*ON_SLURM)] == ["passed"] * 4
    later_logs = [log for path, log in job_logs(lab).items() if path not in first_logs]
    assert Counter(tuple(compiled_in(log)) for log in later_logs) == {("ops",): 1, (): 4}


def test_a_wheel_that_does_not_compile_is_its_cells_error(slurm, lab):
    broken = {"base/base.c": f"#error {lab.name}\n"}
    lab.write(sources(lab, "base") | broken, packages={"base": {"path": "base"}})
    lab("download")
    assert f"#error {lab.name}" in lab.make(*ON_SLURM, expect=1)["error"]["cause"]
    assert [compiled_in(log) for log in job_logs(lab).values()] == [["base"]]


@pytest.mark.full
def test_download_gets_all_that_an_offline_compile_needs_and_compiles_nothing(lab, tmp_path):
    needy = {"base/pyproject.toml": "[build-system]\nrequires = ['setuptools', 'six']\n"}
    lab.write(sources(lab, "base") | needy, packages={"base": {"path": "base"}})
    lab("download")
    # A cache with no download in it. What is unpacked comes along, to save time.
    cache = link_cache(
        cache_root(), tmp_path / "cache", ("layers", "trees", "python", "toolchains")
    )
    own = {"env": {"ENVBUILD_CACHE": cache}}
    lab("compile", "--offline", "--engine", "host", expect=1, **own)

    filled = json.loads(lab("download", "--files", cache_root() / "files", "--json", **own).stdout)
    assert filled["added"] == filled["size"] > 0 and not list(cache.glob("wheels/*"))
    assert json.loads(lab("download", "--offline", "--json", **own).stdout)["added"] == 0
    wheel = lab("compile", "--offline", "--engine", "host", **own).stdout.strip()
    assert Path(wheel).is_relative_to(cache) and Path(wheel).is_file()
    assert lab("compile", "--missing", "--engine", "host", **own).stdout == ""
    lab("compile", "absent", "--engine", "host", expect=2, **own)


def test_cells_share_the_key_of_a_missing_wheel_unless_its_build_differs(lab):
    cells = [{"env": {"CELL": "a"}}, {"packages": {"ops": OPS | {"env": {"FAST": "1"}}}}]
    lab.write(
        sources(lab, "base", "ops"), packages={"base": {"path": "base"}, "ops": OPS}, matrix=cells
    )
    found = []
    for cell in json.loads(lab("download", "--json").stdout):
        argument = f"{lab.recipe}@{cell['name'].removeprefix(f'{lab.name}-')}"
        found.append(envbuild_json("compile", argument, "--missing", "--engine", "host"))
    (base, ops), (same_base, other_ops) = (cell["missing"] for cell in found)
    assert base == same_base and ops["key"] != other_ops["key"]
    assert ops["needs"] == [base["key"]] and found[0]["jobs"] == [["base", "ops"]]


def test_wheels_that_need_each_other_share_a_group():
    needs_of = {"a": (), "b": (), "alone": (), "c": ("a",), "d": ("a", "b")}
    wheels = [MissingWheel(name, name, needed) for name, needed in needs_of.items()]
    assert independent_groups(wheels) == [["a", "b", "c", "d"], ["alone"]]


@pytest.mark.full
def test_the_rendered_kubernetes_commands_run_side_by_side(lab):
    packages = {"base": {"path": "base"}, "ops": OPS}
    lab.write(sources(lab, "base", "ops"), packages=packages)
    lab("render")
    jobs = yaml.safe_load_all((lab.out / lab.name / "build.yaml").read_text())
    *wheels, make = (job["spec"]["template"]["spec"]["containers"][0]["command"] for job in jobs)
    write_files(lab.folder, {"base/base.c": module_source("base", head=f"// new {lab.name}")})

    def run(command):
        return envbuild_json(*command[1:], cwd=lab.folder)

    with ThreadPoolExecutor() as pool:
        assert sorted(len(result["wheels"]) for result in pool.map(run, wheels)) == [1, 2]
    report = run(make)
    assert report["status"] == "passed"
    assert not [step for step in report["seconds"] if step.startswith("compile")]


@pytest.mark.full
def test_the_workflows_jobs_pass_wheels_to_each_other(lab, tmp_path_factory):
    needs("jq", "ssh-keygen")
    packages = {"base": {"path": "base"}, "ops": OPS, "alone": {"path": "alone"}}
    lab.write(sources(lab, "base", "ops", "alone"), packages=packages)
    commit_all(lab.folder, "start")  # with no lock
    cell = {"device": "cpu", "recipe": f"./{lab.recipe.name}", "options": "", "twin": ""}
    jobs = yaml.safe_load(cluster_files(lab.name, None, Platform.X86_64, [cell])["ci.yml"])["jobs"]

    def run_job(name, artifacts=(), **variables):
        """Run a job's scripts in a new clone with a cache of its own. Give its RUNNER_TEMP."""
        runner = tmp_path_factory.mktemp(name)
        temp, clone = runner / "temp", runner / "clone"
        subprocess.run(["git", "clone", "-q", lab.folder, clone], check=True)
        write_files(temp, {"signers": ""})
        for artifact in artifacts:
            if artifact.is_dir():
                shutil.copytree(artifact, temp / artifact.name, dirs_exist_ok=True)
            else:
                shutil.copy(artifact, temp)
        env = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "ENVBUILD_CACHE": str(link_cache(cache_root(), runner / "cache", WITHOUT_WHEELS)),
            "ENVBUILD_SIGNERS": str(temp / "signers"),
            "RUNNER_TEMP": str(temp),
            "GITHUB_OUTPUT": str(temp / "output"),
        }
        for step in jobs[name]["steps"]:
            if "run" in step and step["name"] != "Install envbuild":
                argv = ["bash", "-eo", "pipefail", "-c", step["run"]]
                subprocess.run(
                    argv, cwd=clone, env=env | step.get("env", {}) | variables, check=True
                )
        shutil.rmtree(runner / "cache")
        return temp

    plan = run_job("plan")
    matrix = json.loads((plan / "output").read_text().removeprefix("wheels="))
    assert sorted(row["packages"] for row in matrix) == ["alone", "base ops"]
    artifacts = [plan / "locks.tar"]
    for number, row in enumerate(matrix):
        variables = {key.upper(): value for key, value in row.items()}
        artifacts.append(
            run_job("wheel", artifacts[:1], NUMBER=str(number), **variables) / "passed"
        )
    temp = run_job("make", artifacts, RECIPE=cell["recipe"], OPTIONS="", REQUIRE_GPU="")
    report = json.loads((temp.parent / f"clone/dist/{lab.name}.report.json").read_text())
    taken = {
        found["package"] for found in report["findings"] if found["code"] == "wheel-from-store"
    }
    assert (report["status"], taken) == ("passed", packages.keys())
