"""`make` and `smoke` prove the checkout that a recipe is for."""

import json
import shutil
import subprocess

import pytest

from tests.support.common import envbuild, statuses, write_files

FILES = {
    "paper/train.py": "import sys\nsys.path.append('nets')\nimport net\nopen('ran', 'w')",
    "paper/nets/net.py": "import numpy\nimport version\ndef draw():\n    import viewer",
    "paper/version.py": "",
    "paper/.gitignore": "version.py",
}


@pytest.mark.parametrize("engine", ["docker", pytest.param("host", marks=pytest.mark.full)])
def test_a_pass_stands_until_the_reached_code_changes(variant, lab, request, engine):
    if engine == "docker":
        request.getfixturevalue("docker_client")
    variant(FILES, project="paper")
    first = lab.make("--engine", engine)
    assert statuses(first)["project train.py"] == "passed"
    (warning,) = (one for one in first["findings"] if one["code"] == "optional-import-fails")
    assert (warning["file"], warning["line"]) == ("nets/net.py", 4)

    left = ("last.pth", "train.log", "log/run1/train.py", "log/run1/config.yaml", "notes.md")
    write_files(lab.folder / "paper", dict.fromkeys(left, "go()"))
    assert lab.make("--engine", engine) == first

    write_files(lab.folder, {"paper/version.py": "import sklearn"})
    report = lab.make("--engine", engine, expect=1)
    (failed,) = (one for one in report["checks"] if one["status"] == "failed")
    assert failed["reason"].startswith("version.py:1: ModuleNotFoundError")
    assert not (lab.folder / "paper/ran").exists()


@pytest.mark.full
def test_a_bundle_proves_any_checkout_even_with_an_earlier_probe(variant, lab, tmp_path):
    variant(FILES)
    report = lab.make("--engine", "host")
    assert not any(name.startswith("project") for name in statuses(report))
    subprocess.run(["tar", "-xf", lab.out / f"{lab.name}.tar", "-C", lab.out], check=True)
    prefix, paper = tmp_path / "env", lab.folder / "paper"
    subprocess.run(["sh", lab.out / lab.name / "install.sh", prefix], check=True)
    probe = [prefix / "bin/python", prefix / "share/envbuild/smoke.py", "--trust-project"]
    probe += ["--project", paper]
    assert subprocess.run([*probe, "--only", "project"]).returncode == 0

    write_files(paper, {"version.py": "from numpy import gone"})
    assert subprocess.run([*probe, "--only", "project"]).returncode == 1
    shutil.rmtree(prefix / "share/envbuild/envbuild_probe")
    ran = envbuild("smoke", prefix, "--project", paper, "--json", expect=1)
    found = statuses(json.loads(ran.stdout))
    assert (found["import torch"], found["project train.py"]) == ("passed", "failed")
    assert "not a folder" in envbuild("smoke", prefix, "--project", "absent", expect=2).stderr
