"""`lock` and `make` on what init wrote, with the real solvers and an index on loopback."""

import json
import shutil

import pytest

from envbuild.cli.requests import one_request
from envbuild.core.files import sha256_of
from envbuild.init.recipe_file import sealed
from envbuild.init.run import init
from envbuild.pipeline.build import Options
from envbuild.pipeline.steps.lock import local_facts
from envbuild.solve.recipe.loader import load_cells
from tests.init.repositories import unedited_body
from tests.support import tiny
from tests.support.common import envbuild, envbuild_json, write_files
from tests.support.dated_index import publish, publish_sdist

PINS = "python==3.9\ntorch==2.3.1+cpu\n"
NATIVE = "cp39-cp39-manylinux2014_x86_64"


@pytest.fixture
def paper(tmp_path, mirror, torch_index, monkeypatch):
    """Writes a repository and its recipe. A lock beside it spares conda's and Debian's solves."""
    monkeypatch.setenv("ENVBUILD_TORCH_INDEX", torch_index)
    monkeypatch.setenv("PIP_INDEX_URL", f"{mirror.url}/simple")
    for version in ("1.26", "2.0"):
        publish(mirror, "numpy", version, "2020-01-01")

    def write(requirements, source):
        write_files(tmp_path, {"requirements.txt": PINS + requirements, "train.py": source})
        shutil.copy(tiny.LOCK, tmp_path / "neighbour.lock.json")
        recipe = init(tmp_path, gpus=["cpu"]).file
        # The stand-in for torch is on PyTorch's index, and init would take conda-forge's.
        recipe.write_text(sealed(f"{unedited_body(recipe)}torch_from: pytorch\n"))
        return recipe

    return write


def wheels(recipe):
    lock = json.loads(recipe.with_suffix(".lock.json").read_text())
    return {one["name"]: one["version"] for one in lock["wheels"] if one["name"] != "torch"}


def test_a_plain_requirement_keeps_its_line_in_case_it_must_be_built(paper):
    recipe = paper("masks", "")
    where = local_facts(one_request(str(recipe), Options(recipe.parent), ()))["masks"].where
    assert recipe.read_text().splitlines()[where.line - 1].startswith("  - masks ")


def test_the_least_is_loosened_or_left_out_and_the_recipe_says_why(paper, mirror):
    publish(mirror, "einops", "1", "2020-01-01", "numpy>=2")
    publish(mirror, "viewer", "1", "2020-01-01", "numpy<2")
    publish(mirror, "plots", "1", "2020-01-01", "numpy<2")
    publish(mirror, "plots", "2", "2021-01-01")
    publish(mirror, "meshes", "1", "2020-01-01")
    publish(mirror, "meshes", "2", "2021-01-01")
    publish_sdist(mirror, "masks", "1", "2020-01-01")
    for version in "23":
        publish(mirror, "masks", version, "2021-01-01", tags=NATIVE)
    recipe = paper("einops==1\nviewer\nplots==1\nmeshes==1\nmasks==1\nabsent", "import einops")
    shown = envbuild("lock", recipe).stderr
    assert wheels(recipe) == {
        "einops": "1",
        "masks": "2",
        "meshes": "1",
        "numpy": "2.0",
        "plots": "2",
    }
    for said in (
        "left absent out: there is no such package",
        "left viewer out: it conflicts with einops==1",
        "plots==1 became plots: it conflicts with einops==1",
        "masks==1 became masks==2: no earlier release has a wheel for Python 3.9",
    ):
        assert said in recipe.read_text() and said in shown
    assert "# requirements.txt:4 (optional); left viewer out" in recipe.read_text()
    assert envbuild_json("check", recipe)["environments"][0]["locked"]
    recorded = load_cells(str(recipe))[0].recipe
    assert sorted(gap.name for gap in recorded.gaps) == ["absent", "viewer"]
    assert sum(" became " in departure.what for departure in recorded.departures) == 2


def test_a_login_page_never_edits_the_recipe(paper, mirror):
    mirror.files["/simple/easydict/"] = b"<html><body>Please log in</body></html>"
    text = (recipe := paper("easydict", "")).read_text()
    cause = envbuild_json("lock", recipe, expect=1)["error"]["cause"]
    assert "sent a page with no files" in cause and "torch" not in cause
    assert recipe.read_text() == text


def test_a_pin_with_a_hash_is_checked_and_never_loosened(paper, mirror):
    publish(mirror, "einops", "2", "2020-01-01")
    for pin, said in (("einops==1", "no version of einops==1"), ("einops==2", "has the hash")):
        recipe = paper(f"{pin} --hash=sha256:{'0' * 64}", "import einops")
        assert said in envbuild("lock", recipe, expect=1).stderr
        assert not recipe.with_suffix(".lock.json").exists()
        recipe.unlink()


def test_the_authors_index_wins_once_pip_has_it(paper, mirror, tmp_path):
    publish(mirror, "labops", "1", "2020-01-01")
    wheel = tiny.write_wheel(tmp_path / "lab/labops", "labops", "1", {"labops.py": ""})
    (wheel.parent / "index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    lab = wheel.parent.parent.as_uri()
    recipe = paper(f"--index-url {lab}\nlabops==1", "import labops")
    assert "has its own labops" in envbuild("lock", recipe, expect=1).stderr
    envbuild("lock", recipe, env={"PIP_EXTRA_INDEX_URL": lab})
    assert sha256_of(wheel) in recipe.with_suffix(".lock.json").read_text()


def test_of_required_packages_the_one_that_ends_every_conflict_is_loosened(paper, mirror):
    for name in ("einops", "tqdm"):
        publish(mirror, name, "1", "2020-01-01", "numpy>=2")
    recipe = paper("einops==1\ntqdm==1\nnumpy==1.26", "import einops, tqdm, numpy")
    envbuild("lock", recipe)
    assert wheels(recipe) == {"einops": "1", "numpy": "2.0", "tqdm": "1"}
    departures = load_cells(str(recipe))[0].recipe.departures
    assert [one.what.partition(":")[0] for one in departures] == ["numpy==1.26 became numpy"]


@pytest.mark.parametrize("is_edited", [True, False], ids=["edited", "required"])
def test_what_cannot_be_repaired_names_its_line_and_changes_nothing(paper, is_edited):
    recipe = paper("absent==1", "" if is_edited else "import absent")
    recipe.write_text(text := recipe.read_text() + "# mine\n" * is_edited)
    error = envbuild_json("lock", recipe, expect=1)["error"]
    assert "- absent==1 " in text.splitlines()[error["line"] - 1]
    assert "absent was not found" in error["cause"]
    assert recipe.read_text() == text
    assert not recipe.with_suffix(".lock.json").exists()


@pytest.mark.full
def test_an_unknown_conda_package_is_named_with_its_line(lab):
    lab.write()
    lab.recipe.write_text(lab.recipe.read_text()[:-1] + ',\n"conda": ["envbuild-lacks-this"]}')
    error = json.loads(lab("lock", "--json", expect=1).stdout)["error"]
    assert error["line"] == 2
    assert "`envbuild-lacks-this` was not found on conda-forge" in error["cause"]


def test_a_package_that_a_main_script_may_reach_is_never_left_out(paper, mirror):
    publish(mirror, "halves", "1", "2020-01-01", "numpy>=2")
    script = "import numpy\ndef build(small):\n    if small:\n        import halves"
    recipe = paper("numpy==1.26\nhalves==1", script)
    envbuild("lock", recipe)
    assert wheels(recipe) == {"halves": "1", "numpy": "2.0"}
    assert "halves==1" in recipe.read_text() and not load_cells(str(recipe))[0].recipe.gaps


def test_a_needed_package_that_refuses_this_torch_is_told_how_to_be_built(paper, mirror):
    for version in ("1", "2"):
        publish(mirror, "roads", version, "2020-01-01", "torch<2")
    error = envbuild_json("lock", paper("roads", "import roads"), expect=1)["error"]
    assert "roads: {sdist: VERSION}" in error["fix"]
