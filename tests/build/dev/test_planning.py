"""Which compilers a recipe's environment gets."""

import pytest

from envbuild.lock.model import IndexFile
from envbuild.solve.resolve.implied import with_needs_of_wheels
from tests.support.common import ROOT, envbuild, forget_tables, write_files, write_recipe
from tests.support.recipes import load_plan

ALL = ("c", "c++", "cuda-headers", "nvcc")
CUDA = {"torch": "2.4.1", "cuda": "12.1"}
CPU = {"torch": "2.3.1", "cuda": "cpu"}


@pytest.fixture
def plan(tmp_path, monkeypatch):
    entries = {
        "lab-keops/package.yaml": "compiles_at_run_time: [c++, cuda-headers]",
        "lab-splat/package.yaml": "compiles_at_run_time: [nvcc]",
        "lab-mamba/package.yaml": "requires: [triton]",
    }
    monkeypatch.setenv("ENVBUILD_CATALOG", str(write_files(tmp_path / "catalog", entries)))
    forget_tables()
    yield lambda **fields: load_plan(str(write_recipe(tmp_path / "r.yaml", **fields)))
    forget_tables()


@pytest.mark.parametrize(
    ("fields", "parts"),
    [
        (CUDA, ()),
        (CUDA | {"dev": False}, ()),
        (CUDA | {"dev": True}, ALL),
        (CPU | {"dev": "yes"}, ("c", "c++")),
        (CUDA | {"pip": ["triton"]}, ("c",)),
        (CUDA | {"pip": ["lab-mamba"]}, ("c",)),
        (CUDA | {"pip": ["lab-keops"]}, ("c", "c++", "cuda-headers")),
        (CPU | {"pip": ["lab-keops"]}, ("c", "c++")),
        (CUDA | {"pip": ["lab-splat"]}, ALL),
        (CPU | {"pip": ["lab-splat"]}, ()),
    ],
)
def test_the_parts(plan, fields, parts):
    planned = plan(**fields)
    assert planned.dev.parts == parts
    assert bool(planned.toolchain.nvcc) == ("cuda-headers" in parts)
    assert ("git" in planned.conda) == bool(fields.get("dev"))


def test_a_library_that_another_needs_brings_its_parts_but_torchs_triton_none(plan):
    def widened(name, core=False):
        file = {"version": "1", "file": "a.whl", "size": 1, "sha256": "0" * 64, "index": "pypi"}
        return with_needs_of_wheels(plan(**CUDA), [IndexFile(name=name, core=core, **file)])

    assert widened("pykeops").dev.parts == ("c", "c++", "cuda-headers")
    assert widened("triton", core=True) is None


def test_only_a_true_dev_makes_a_lock_stale(plan):
    assert plan(**CPU).meaning == plan(**CPU, dev=False).meaning != plan(**CPU, dev=True).meaning


def test_a_child_can_switch_dev_off(plan, tmp_path):
    parent = str(write_recipe(tmp_path / "parent.yaml", **CPU, dev=True))
    assert plan(extends=parent).dev.parts
    assert not plan(extends=parent, dev=False).dev.parts


def test_dev_leaves_the_compilers_of_wheels_as_they_are(plan):
    fields = CUDA | {"packages": ["pointnet2_ops"]}
    assert plan(**fields).toolchain == plan(**fields, dev=True).toolchain


def test_the_recipes_own_version_of_a_tool_counts(plan):
    conda = plan(**CPU, dev=True, conda=["git=2.40"]).conda
    assert len([spec for spec in conda if spec.startswith("git")]) == 1


def test_debians_toolkit_needs_no_more_headers(plan):
    planned = plan(torch="2.3.1", cuda="11.8", dev=True)
    assert planned.toolchain.debian and planned.dev.parts == ALL and not planned.dev.headers


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("torch: 1.9.0\ncuda: '10.2'", "no package of nvcc 10.2"),
        ("torch: 2.4.1\ntoolchain: lab/devel:1", "lab/devel:1 cannot be taken out"),
        ("torch: 2.4.1\ncuda: '12.1'\ndev: maybe", "true or false"),
    ],
)
def test_a_dev_that_cannot_be_kept_is_refused(tmp_path, text, said):
    is_wrong = "dev" in text.split("\n")[-1][:3]
    (tmp_path / "r.yaml").write_text(text if is_wrong else f"{text}\ndev: true")
    result = envbuild("check", "r.yaml", cwd=tmp_path, expect=2 if is_wrong else 1)
    assert said in result.stdout + result.stderr and "r.yaml:3" in result.stdout + result.stderr


def test_a_package_gets_what_can_be_had(plan):
    old = plan(torch="1.9.0", cuda="10.2", pip=["lab-keops", "triton"]).dev
    assert old.parts == ("c", "c++") and "toolkit for lab-keops, and no package" in old.obstacle
    own = plan(**CUDA, toolchain="lab/devel:1", pip=["triton"]).dev
    assert own.parts == () and "compilers for triton" in own.obstacle


def test_no_shipped_lock_has_grown():
    assert [f for f in (ROOT / "lockfiles").iterdir() if '"dev"' in f.read_text()] == []
