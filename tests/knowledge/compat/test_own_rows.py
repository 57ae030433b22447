"""Users add knowledge as rows, and theirs win."""

import pytest

from envbuild.core.errors import InputError
from envbuild.knowledge.compat.gpus import find_gpu
from tests.support.common import envbuild
from tests.support.recipes import codes, plan, verdict, write


def test_a_gpu_is_added_or_corrected(own_table):
    own_table("format: 1\nbounds:\ngpus:\n- {sm: 89, names: [Lab Card, T4]}")
    assert plan("torch: 2.3.1\ngpus: lab-card").architectures == ("8.9+PTX",)
    assert (find_gpu("Tesla T4").sm, find_gpu("A100").sm) == (89, 80)


def test_a_torch_build_is_added(own_table):
    text = "torch: 2.7.1\ntorch_from: conda-forge\ncuda: 12.9\ngpus: RTX 5090"
    assert codes(verdict(text)) == [("channel-not-asked", "note")]
    own_table(
        "torch:\n- {torch: 2.7.1, source: conda-forge, cuda: 12.9, python: 3.11, code: sm_120}"
    )
    found = verdict(text)
    assert (found.python, found.findings) == ("3.11", [])
    assert not verdict(text, gpus=["A100"]).ok


def test_a_torch_build_is_corrected(own_table):
    own_table("torch:\n- {torch: 2.3, source: pytorch, cuda: 11.8, code: sm_80 compute_80}")
    found = verdict("torch: 2.3.1+cu118\ntorch_from: pytorch\ngpus: H100")
    assert codes(found) == [("torch-ptx-only", "error")]


NEXT_GENERATION = """\
gpus: [{sm: 140, names: [X100]}]
cuda: [{version: 14.0, driver: 700.1, lowest_driver: 700, gcc: 14, newest_gcc: 16, sm: [140]}]
torch: [{torch: 9.0.0, source: pypi, cuda: 14.0, python: 3.13-3.14, code: sm_140}]
"""


@pytest.mark.parametrize("builder", ["architectures: [{sm: [140], torch: 9-}]", ""])
def test_a_whole_new_generation_needs_no_code(own_table, builder):
    own_table(NEXT_GENERATION + builder)
    found = verdict("gpus: X100\npointnet2_ops:")
    assert (found.torch, found.nvcc, found.architectures) == ("9.0.0", "14.0", ("14.0+PTX",))
    assert found.findings == []
    assert not verdict("gpus: X100", driver="620").ok


def test_a_package_and_a_bound_are_added(own_table):
    own_table(
        """\
packages:
- name: lab_ops
  kind: git
  address: https://example.com/lab/ops.git
  requires: [einops]
  apt: [libgomp1]
  env: {cuda: {FORCE_CUDA: 1}}
  releases: [{version: 2.0, rev: v2.0, torch: 2.4-}, {version: 1.10, rev: v1.10, torch: -2.3}]
bounds:
- {bound: Pillow<10, package: lab_ops, why: lab_ops uses Image.ANTIALIAS}
"""
    )
    planned = plan("torch: 2.3.1\nlab_ops:")
    assert (planned.sources[0].rev, planned.sources[0].env) == ("v1.10", {"FORCE_CUDA": "1"})
    assert "einops" in planned.pip
    assert planned.apt == ("libgomp1",)
    assert codes(verdict("torch: 2.3.1\nlab_ops: 2.0")) == [("package-mismatch", "error")]
    assert "ANTIALIAS" in verdict("lab_ops:\npip: [pillow>=10]").findings[0].cause


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("- sm: 89", 1, "a mapping of sections"),
        ("format: 2", 1, "Upgrade envbuild"),
        ("format: 1\ngpu: []", 2, "The sections are"),
        ("gpus:\n- {sm: 89, name: [X]}", 2, "Did you mean `names`?"),
        ("gpus:\n- names: [X]\n  sm: high", 3, "sm: "),
        ("gpus:\n- X", 2, "The columns of `gpus` are sm, names"),
        ("torch:\n- {torch: new, source: pypi}", 2, "'new' is not written as"),
        ("torch:\n- {torch: 2.3-2.4, source: pypi, python: 3.11}", 2, "one release"),
        ("torch:\n- {torch: 2.3, source: pytorch, cuda: 12.1}", 2, "its `code`"),
        ("packages:\n- {name: a, kind: git}", 2, "needs releases"),
        ("bounds:\n- {bound: 'a <', why: x}", 2, "bound: "),
        (NEXT_GENERATION.replace("sm: [140]", "sm: []"), 2, "sm: "),
    ],
)
def test_a_bad_row_is_named_with_its_line(own_table, tmp_path, text, line, message):
    own_table(text)
    with pytest.raises(InputError) as caught:
        verdict("gpus: T4")
    assert str(caught.value).startswith(f"{tmp_path / 'tables.yaml'}:{line}: ")
    assert message in str(caught.value)


@pytest.mark.heavy
def test_where_the_command_looks(tmp_path, monkeypatch):
    write("gpus: [{sm: 86, names: [Lab Card]}]", "config/envbuild/tables.yaml")
    write("gpus: Lab Card")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    assert "not a GPU" in envbuild("check", "r.yaml", expect=2).stderr
    missing = envbuild("check", "r.yaml", env={"ENVBUILD_TABLES": "gone.yaml"}, expect=2)
    assert "gone.yaml: error: cannot read it" in missing.stderr
    monkeypatch.delenv("ENVBUILD_TABLES")
    assert "is fine" in envbuild("check", "r.yaml").stdout
