"""The probe looks up the names that a checkout uses, and imports GPU code on the fake GPU."""

import json
import sys

import pytest

from envbuild.core.report import Check, Finding
from envbuild.verify.smoke.project import name_findings
from tests.support.common import write_files
from tests.support.planted_faults import only, probe_in, run_probe
from tests.verify.smoke.test_project import GUARD, TORCH

LIBRARY = """\
import functools
class Mesh:
    def __init__(self, points, faces=None): ...
    @classmethod
    def load(cls, path): ...
def save(mesh, *, binary=False): ...
def anything(**options): ...
@functools.wraps(save)
def lenient(*arguments, **options): ...
settings = Mesh(0)
"""
FAULTY = [
    "meshes.gone",
    "meshes.Mesh.from_file('a')",
    "meshes.io.gone()",
    "meshes.save(1, text=True)",
    "meshes.save()",
    "Mesh(1, colours=2, **more)",
    "print(size=meshes.gone)",
    "collections.Gone",
]
HEALTHY = [
    "meshes.Mesh.load('a').anything",
    "meshes.io.read",
    "meshes.save(*more, binary=True)",
    "meshes.anything(at=1)",
    "meshes.lenient(1, text=True)",
    "meshes.settings.later",
    "meshes.patched = 1; meshes.patched",
    "meshes.gone if hasattr(meshes, 'gone') else 0",
    "json.gone",
    "own.gone",
    "if meshes.save and sys.version_info < (3,): meshes.gone",
    "try: meshes.gone\n    except AttributeError: pass",
]


@pytest.fixture
def prove(tmp_path):
    def run(files, installed=(), python=sys.executable, scripts=()):
        probe = probe_in(tmp_path / "probe")
        (spec,) = (tmp_path / "probe").rglob("smoke.json")
        spec.write_text(json.dumps(json.loads(spec.read_text()) | {"scripts": scripts}))
        site = write_files(tmp_path / "site", {"unused.py": "", **dict(installed)})
        project = write_files(tmp_path / "project", files)
        words = ["--project", project, "--trust-project", *only("project")]
        return run_probe(python, tmp_path, *words, probe=probe, path=[site], cwd=probe)

    return run


def test_names_and_keywords_inside_functions_are_looked_up(prove):
    head = (
        "import collections, json, meshes, own, sys\nfrom meshes import Mesh\ndef f(json, more):\n"
    )
    script = head + "".join(f"    {line}\n" for line in (*FAULTY, *HEALTHY)) + GUARD
    installed = {
        "meshes/__init__.py": LIBRARY,
        "meshes/io.py": "read = 1",
        "torch/__init__.py": TORCH,
    }
    results = prove({"train.py": script, "own.py": ""}, installed)
    check = Check(**results["project train.py"])
    assert check.status == "passed"
    lines = list(range(4, 4 + len(FAULTY)))
    assert [finding.line for finding in name_findings([check])] == lines
    known = Finding(code="break", severity="warning", cause="", file="train.py", line=4)
    assert [finding.line for finding in name_findings([check], [known])] == lines[1:]


def test_scripts_for_another_framework_do_not_decide_the_verdict(prove):
    files = {
        "tensorflow/train.py": "import tensorflow as tf" + GUARD,
        "pytorch/main.py": "import torch" + GUARD,
    }
    results = prove(files, {"torch/__init__.py": TORCH})
    assert results.code == 0
    assert results.names("passed") == {"import torch", "project pytorch/main.py"}
    named = prove(files, scripts=["tensorflow/train.py"])
    assert named.names("failed") == {"project tensorflow/train.py"}


def test_a_script_that_needs_both_frameworks_still_decides(prove):
    files = {"train.py": "import tensorflow, torch" + GUARD, "test.py": "import torch" + GUARD}
    assert prove(files, {"torch/__init__.py": TORCH}).names("failed") == {"project train.py"}


def test_a_module_that_touches_the_gpu_is_imported_on_the_fake_one(prove, python):
    touch = "import torch\nones = torch.ones(2).cuda()\n"
    files = {f"{name}.py": f"import {name}_net" + GUARD for name in ("train", "test", "main")}
    files |= {
        "train_net.py": touch + "assert ones.sum().item() == 2",
        "test_net.py": touch + "import absent",
        "main_net.py": touch + "raise RuntimeError('perhaps the fake is at fault')",
    }
    results = prove(files, python=python)
    passed = results["project train.py"]
    assert (passed["status"], passed["device"], passed["data"]["fake_gpu"]) == (
        "passed",
        "cpu",
        True,
    )
    assert results["project test.py"]["data"]["problems"][0]["missing"] == "absent"
    assert results["project main.py"]["status"] == "skipped"
