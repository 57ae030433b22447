"""A rehearsal and the fake GPU, through the commands that users type."""

import json

import pytest

from envbuild.init.recipe_file import RecipeFile, sealed
from tests.support.common import envbuild, write_files

TRAIN = """\
import os, sys
os.makedirs("logs")
open(sys.argv[1] + "/cache", "w").write(open(sys.argv[1] + "/points.txt").read())
"""
RECIPE = 'python: "3.9"\ncuda: cpu\ntorch: 2.3.1\ntorch_from: pytorch\nproject: ./paper\n'


def rehearsals(report):
    return [check for check in report["checks"] if "rehearsal" in check["data"]]


@pytest.mark.parametrize("engine", ["docker", pytest.param("host", marks=pytest.mark.full)])
def test_make_rehearses_a_command_and_the_recipe_keeps_it(lab, engine, request):
    if engine == "docker":
        request.getfixturevalue("docker_client")
    data = lab.folder / "data"
    write_files(lab.folder, {"paper/train.py": TRAIN, "data/points.txt": "1 2 3"})
    lab.recipe.write_text(sealed(RECIPE))
    lab("lock")
    locked = lab.lock.read_bytes()

    command = f"python train.py {data}"
    shown = lab("make", "--engine", engine, "--data", data, "--", *command.split()).stdout
    assert f"rehearsal {command}: passed" in shown
    (check,) = rehearsals(json.loads((lab.out / f"{lab.name}.report.json").read_text()))
    assert check["data"]["rehearsal"]["stage"] == "started"
    assert 'id="rehearsals"' in (lab.out / f"{lab.name}.report.html").read_text()
    assert not (data / "cache").exists() and not (lab.folder / "paper/logs").exists()
    kept = RecipeFile.read(lab.recipe)
    assert kept.is_unedited() and kept.recipe.rehearse == (command,)
    assert lab.lock.read_bytes() == locked

    (check,) = rehearsals(lab.make("--locked", "--engine", engine, expect=3))
    assert check["data"]["rehearsal"]["ending"] == "needs data"


@pytest.mark.full
def test_an_edited_recipe_stays_and_its_readme_is_rehearsed_unless_it_says_none(lab):
    files = {"paper/train.py": "open('data/x')", "paper/README.md": "Run `python train.py`."}
    lab.write(files, project="paper")
    written = lab.recipe.read_text()
    (check,) = rehearsals(lab.make())
    assert (check["status"], check["data"]["rehearsal"]["source"]) == ("skipped", "README.md:1")

    failed = lab("make", "--", "python", "-c", "1 / 0", expect=1)
    assert "rehearse: " in failed.stderr and "ZeroDivisionError" in failed.stdout
    assert lab.recipe.read_text() == written

    lab.write(project="paper", rehearse="none")
    assert rehearsals(lab.make()) == []


@pytest.mark.parametrize(
    ("fields", "arguments", "cause"),
    [
        ({}, ["--", "python", "train.py"], "runs in a project"),
        ({"project": "."}, ["--data", "absent"], "no such folder"),
        ({"project": ".", "scripts": ["absent.py"]}, [], "no script absent.py"),
        ({"project": ".", "scripts": ["../train.py"]}, [], "no Python file of the project"),
    ],
)
def test_bad_input_is_refused_before_any_build(tmp_path, fields, arguments, cause):
    write_files(tmp_path, {"r.yaml": json.dumps({"extends": "cpu-pt200", **fields})})
    assert cause in envbuild("make", "r.yaml", *arguments, cwd=tmp_path, expect=2).stderr


@pytest.mark.parametrize("engine", [None, pytest.param("host", marks=pytest.mark.full)])
def test_run_shows_the_fake_gpu_to_a_child_with_its_own_search_path(cpu_build, engine, tmp_path):
    code = "import torch; print(torch.ones(1).cuda().device)"
    options = ["--out", cpu_build.out, *(["--engine", engine] if engine else [])]
    command = ["sh", "-c", f"PYTHONPATH=. python -c '{code}'"]
    result = envbuild("run", "cpu-pt200", *options, "--fake-gpu", "--", *command, cwd=tmp_path)
    assert result.stdout == "cuda:0\n" and "this is no GPU" in result.stderr
