"""A library is one folder, and a lock holds all of it that a build needs."""

import json
import subprocess

import pytest
from packaging.requirements import Requirement

from envbuild.knowledge.catalog.search import known_package
from envbuild.lock.io import dump_lock, read_lock
from envbuild.solve.plan.locks import plan_with_lock
from tests.support.common import ROOT, commit_all, envbuild, envbuild_json, statuses, write_files
from tests.support.recipes import load_plan
from tests.support.tiny import module_source, setup_script

ENTRY = """\
format: 1
kind: git
address: {repository}
modules: [lab_ops]
requires: [tomli]
env: {{cpu: {{CFLAGS: -DBASE=100}}}}
releases: [{{version: 1.0, rev: v1}}]
bounds: [{{bound: tomli<2.1, why: it reads a private name}}]
"""
PATCH = "--- a/offset.h\n+++ b/offset.h\n@@ -1 +1 @@\n-#define OFFSET 0\n+#define OFFSET 1\n"
CHECK = """
from envbuild_probe.library import expect

def check_known_answer(device):
    import lab_ops
    expect(lab_ops.value == 101, f"the value is {lab_ops.value}")
"""


@pytest.fixture
def entry(lab, monkeypatch):
    source = {
        "setup.py": setup_script("name='lab_ops', ext_modules=[Extension('lab_ops', ['a.c'])]"),
        "a.c": module_source("lab_ops", "BASE + OFFSET", '#include "offset.h"'),
        "offset.h": "#define OFFSET 0\n",
    }
    repository = commit_all(write_files(lab.folder / "upstream", source), "v1")
    files = {
        "package.yaml": ENTRY.format(repository=repository),
        "patches/offset.patch": PATCH,
        "check.py": CHECK,
    }
    monkeypatch.setenv("ENVBUILD_CATALOG", str(lab.folder / "catalog"))
    lab.write(packages=["lab_ops"])
    return write_files(lab.folder / "catalog/lab-ops", files)


def test_a_new_library_is_one_folder(entry, lab):
    assert statuses(lab.make())["known-answer lab_ops"] == "passed"
    (tomli,) = (one for one in read_lock(lab.lock).wheels if one.name == "tomli")
    assert tomli.version < "2.1"

    (entry / "patches/offset.patch").unlink()
    checks = lab.make(expect=1)["checks"]
    assert [one["reason"] for one in checks if one["status"] == "failed"] == ["the value is 100"]


@pytest.mark.full
def test_the_lock_builds_the_same_where_the_entry_is_unknown(entry, lab):
    lab.make()
    lock = read_lock(lab.lock)
    # The commit is in the cache, so the address only has to be one that a lock can hold.
    sources = (lock.sources[0].model_copy(update={"address": "https://example.invalid/ops"}),)
    lab.lock.write_text(dump_lock(lock.model_copy(update={"sources": sources})))
    report = lab.make("--locked", "--offline", env={"ENVBUILD_CATALOG": ""})
    assert statuses(report)["known-answer lab_ops"] == "passed"


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("package.yaml", "rev: v1", "rev: v2"),
        ("package.yaml", "BASE=100", "BASE=200"),
        ("package.yaml", "[tomli]", "[tomli, six]"),
        ("package.yaml", "tomli<2.1", "tomli<2"),
        ("patches/offset.patch", "OFFSET 1", "OFFSET 2"),
        ("check.py", "101", "102"),
    ],
)
def test_a_change_to_ones_own_entry_makes_the_lock_stale(entry, lab, file, old, new):
    lab("lock")
    (entry / file).write_text((entry / file).read_text().replace(old, new))
    assert "entries or bounds has changed" in lab("make", "--locked", expect=1).stderr


def test_a_new_bound_in_a_table_is_locked(lab):
    lab.write({"tables.yaml": "bounds: [{bound: numpy<1.24, why: np.float}]"})
    lab("lock")
    lab("bundle", env={"ENVBUILD_TABLES": "tables.yaml"})
    assert [w.version < "1.24" for w in read_lock(lab.lock).wheels if w.name == "numpy"] == [True]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"package.yaml": "modulse: [x]"}, "package.yaml:1: error: modulse"),
        ({"package.yaml": "format: 2"}, "Upgrade envbuild"),
        ({"package.yaml": "- a list"}, "`key: value` lines"),
        ({"package.yaml": "cuda: true", "check.py": "pass"}, "which module it tests"),
        ({"package.yaml": "releases: [{version: 1, patches: [a.patch]}]"}, "patches/a.patch"),
    ],
)
def test_a_bad_entry_is_named(tmp_path, files, said):
    write_files(tmp_path / "x", files)
    assert (
        said in envbuild("check", "cpu-pt200", env={"ENVBUILD_CATALOG": tmp_path}, expect=2).stderr
    )


def test_a_lock_of_format_1_is_built_as_its_own_release_did(tmp_path):
    (recipe := tmp_path / "r.yaml").write_text("extends: cu130-pt2110")
    fields = json.loads((ROOT / "lockfiles/cu130-pt2110.lock.json").read_text())
    pins = ("name", "kind", "commit")
    fields["sources"] = [{k: one[k] for k in pins if k in one} for one in fields["sources"]]
    new = ("platform", "settings", "imports", "device_code", "checks")
    fields = {key: value for key, value in fields.items() if key not in new} | {"format": 1}
    recipe.with_suffix(".lock.json").write_text(json.dumps(fields))
    lock = plan_with_lock(load_plan(str(recipe)).cell).lock
    source = next(one for one in lock.sources if one.name == "pytorch3d")
    assert source.env["NVCC_FLAGS"] == "-static-global-template-stub=false"
    assert (source.version, source.address) == ("0.7.9", known_package("pytorch3d").address)
    assert "pytorch3d" in lock.device_code and "pytorch3d" in lock.checks
    assert "catalog-is-newer" in [one["code"] for one in envbuild_json("check", recipe)["findings"]]


def test_pytorch3d_gets_what_each_cuda_needs():
    def locked(name):
        lock = read_lock(ROOT / f"lockfiles/{name}.lock.json")
        return lock, next(one for one in lock.sources if one.name == "pytorch3d").env

    assert "--device-entity-has-hidden-visibility=false" in locked("cu130-pt2110")[1]["NVCC_FLAGS"]
    lock, env = locked("cu102-pt190")
    assert env["CUB_HOME"] == "{toolchain}/include"
    assert "cub" in [package.name for package in lock.toolchain.conda]
    assert "pillow" in [wheel.name for wheel in locked("cu118-pt231")[0].wheels]


# Imports every module of PyTorch3D while only the given distributions and their needs exist.
IMPORT_ALL = """
import importlib, importlib.metadata as metadata, pathlib, re, sys, sysconfig, tempfile
site, only = pathlib.Path(sysconfig.get_path("purelib")), pathlib.Path(tempfile.mkdtemp(dir="."))
waiting, seen = ["pytorch3d", *sys.argv[1:]], set()
while waiting:
    if (name := waiting.pop()) not in seen:
        seen.add(name)
        (found,) = metadata.distributions(name=name, path=[str(site)])
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            (only / top).symlink_to(site / top)
        needs = [one for one in found.requires or () if ";" not in one and name != "pytorch3d"]
        waiting += [re.match(r"[\\w.-]+", one)[0].lower().replace("_", "-") for one in needs]
sys.path.append(str(only.resolve()))
for file in sorted((only / "pytorch3d").rglob("*.py")):
    module = ".".join(file.relative_to(only).with_suffix("").parts)
    if not re.search(r"implicitron|\\.vis\\.|\\.opengl\\.", module):
        importlib.import_module(module.removesuffix(".__init__"))
"""


def test_pytorch3d_imports_with_exactly_the_requirements_of_its_entry(cpu_prefix, tmp_path):
    def complaint(names):
        argv = [cpu_prefix / "bin/python", "-BISc", IMPORT_ALL, "torch", "numpy", *names]
        return subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True).stderr

    names = [Requirement(line).name for line in known_package("pytorch3d").requires]
    assert "Error" not in (said := complaint(names)), said
    for name in names:
        assert "ModuleNotFoundError" in complaint(set(names) - {name}), name
