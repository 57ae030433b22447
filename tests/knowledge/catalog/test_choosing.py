"""A library's name alone gives the release and the build that fit, or a refusal."""

import re
from dataclasses import replace

import pytest

from envbuild.knowledge.catalog.entries import KnownPackage
from envbuild.knowledge.catalog.releases import CatalogRelease, Variant
from envbuild.knowledge.catalog.search import known_packages
from envbuild.solve.plan.wheel_labels import fitness
from tests.support.common import ROOT, envbuild, envbuild_json
from tests.support.recipes import codes, plan, verdict


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def recipe(torch, packages, gpus="A100"):
    return f"torch: {torch}\ngpus: {gpus}\npackages: [{packages}]"


@pytest.mark.parametrize(
    ("torch", "name", "wheel"),
    [
        ("2.0.1", "spconv", "spconv-cu117"),
        ("2.4.1", "spconv", "spconv-cu121"),
        ("2.8.0", "spconv", "spconv-cu126"),
        ("2.3.1", "xformers", "xformers==0.0.27"),
        ("2.0.1", "cupy", "cupy-cuda11x"),
        ("2.11.0", "cupy", "cupy-cuda13x"),
        ("2.8.0", "warp", "warp-lang<1.18"),
        ("2.8.0", "faiss", "faiss-gpu>=1.14"),
    ],
)
def test_the_wheel_follows_torch_and_its_cuda(torch, name, wheel):
    planned = plan(recipe(torch, name))
    assert [one for one in planned.pip if one.startswith(wheel)]
    assert name not in planned.pip


def test_a_cpu_recipe_gets_the_builds_for_the_cpu():
    planned = plan("cuda: cpu\ntorch: 2.3.1\npackages: [spconv, faiss, gsplat]")
    assert {"spconv>=2", "faiss-cpu", "gsplat"} <= set(planned.pip) and not planned.sources


@pytest.mark.parametrize(
    ("torch", "packages", "compiled"),
    [
        ("2.4.1", "mmcv", {"mmcv": "2.2.0"}),
        ("2.4.1", "mmdet3d", {"mmcv": "2.1.0"}),
        ("2.4.1", "mmcv, mmdet3d", {"mmcv": "2.1.0"}),
        ("2.4.1", "mamba_ssm", {"mamba-ssm": "2.2.5"}),
        ("2.4.1", "gsplat", {"gsplat": "1.5.3"}),
        ("2.4.1", "MinkowskiEngine", {"minkowskiengine": "0.5.4"}),
        ("2.4.1", "simple-knn, kaolin", {"simple-knn": "0.0.0", "kaolin": "0.18.0"}),
    ],
)
def test_a_source_is_compiled_with_nvcc_and_never_taken_from_the_index(torch, packages, compiled):
    planned = plan(recipe(torch, packages))
    assert {source.name: source.version for source in planned.sources} == compiled
    assert planned.toolchain.nvcc
    assert not [one for one in planned.pip if one.startswith(tuple(compiled))]


def test_a_library_under_conda_meets_anothers_need_for_it():
    planned = plan("cuda: cpu\ntorch: 2.1.2\nconda: [mmcv]\npackages: [mmdet3d]")
    assert not planned.sources and "mmcv<2.2,>=2.0.0rc4" in planned.constraints


@pytest.mark.parametrize(
    ("text", "code", "advice"),
    [
        (recipe("2.4.1", "flash-attn", "[V100, A100]"), "package-lacks-gpu-arch", "xformers"),
        ("cuda: cpu\npackages: [flash-attn]", "package-needs-cuda", ""),
        (recipe("2.4.1", "emd"), "namesake", "./extensions/emd"),
        (recipe("2.4.1", "spconv, spconv-cu121"), "two-builds", "spconv alone"),
        (recipe("2.4.1", "xformers==0.0.27"), "package-mismatch", "xformers"),
        (recipe("2.4.1", "mmcv==2.2.0, mmdet3d"), "bound-conflict", ""),
    ],
    ids=["gpu", "cpu", "namesake", "two", "torch", "mmcv"],
)
def test_what_cannot_work_is_refused(text, code, advice):
    found = verdict(text)
    errors = {one.code: one for one in found.findings if one.severity == "error"}
    assert code in errors, found.findings
    assert advice in errors[code].fix and errors[code].line


@pytest.mark.parametrize(
    ("packages", "code"), [("spconv-cu118", "other-build"), ("MinkowskiEngin", "near-miss")]
)
def test_a_likely_mistake_is_a_warning(packages, code):
    assert codes(verdict(recipe("2.4.1", packages))) == [(code, "warning")]


@pytest.mark.parametrize(
    ("label", "fits"),
    [
        ("", True),
        ("pt24cu121", True),
        ("pt2.4.1cu121", True),
        ("cu12torch2.4cxx11abifalse", True),
        ("cu.12.4.torch.2.4", True),
        ("cu12torch2.4cxx11abitrue", False),
        ("pt23cu121", False),
        ("pt24cu118", False),
        ("pt24cpu", False),
    ],
)
def test_a_ready_wheel_is_judged_by_its_label(label, fits):
    assert bool(fitness(label, plan(recipe("2.4.1", "")))) == fits


def test_torch_2_1_is_not_taken_for_2_10():
    assert not fitness("pt21cu128", replace(plan(recipe("2.8.0", "")), torch="2.10.0"))


def test_the_list_has_every_library_and_fits_100_columns():
    listed = {one["name"]: one for one in envbuild_json("list", "--packages")["packages"]}
    assert listed.keys() == {entry.name for entry in known_packages().values()}
    for arguments in ((), ("--packages",)):
        assert max(map(len, envbuild("list", *arguments).stdout.splitlines())) <= 100


def test_no_entry_claims_a_test_that_it_cannot_have_had():
    for entry in known_packages().values():
        if entry.proof == "checked":
            assert entry.check() or entry.name in ("torch", "numpy"), entry.name
        if entry.proof in ("checked", "imported", "partly-compiled"):
            assert entry.proven_with, entry.name


def test_the_manual_describes_every_key_and_its_recipes_pass():
    page = (ROOT / "docs/reference/catalog.md").read_text("utf-8")
    keys = {key for model in (KnownPackage, CatalogRelease, Variant) for key in model.model_fields}
    assert [key for key in keys - {"name"} if f"`{key}`" not in page] == []
    examples = re.findall(r"```yaml\n(torch:.*?)```", page, re.DOTALL)
    assert [verdict(example).ok for example in examples] == [True, True]
