"""A lock that was masked by the last release's rule stays current, and loses its secrets."""

import shutil
from pathlib import Path

import pytest

from envbuild.lock.io import dump_lock
from envbuild.solve.plan.format2 import outdated_masks
from envbuild.solve.plan.locks import plan_with_lock
from envbuild.solve.plan.planning import load_cell
from envbuild.solve.plan.sources import settings_key
from tests.support.common import write_files


@pytest.fixture
def recipe(tmp_path):
    shutil.copytree(Path(__file__).parent / "released", tmp_path, dirs_exist_ok=True)
    write_files(tmp_path, {"ops/setup.py": ""})
    return tmp_path / "masks.yaml"


def planned_after(recipe, old="", new=""):
    recipe.write_text(recipe.read_text().replace(old, new))
    return plan_with_lock(load_cell(str(recipe)))


def test_it_is_current_and_is_built_without_its_secrets(recipe):
    planned = planned_after(recipe)
    assert not planned.stale and "hunter2" in dump_lock(planned.stored)
    assert "hunter2" not in dump_lock(planned.lock) and "Zq8x" not in dump_lock(planned.lock)
    assert planned.lock.sources[1].env == {
        "API_TOKEN": "***",
        "GH_PAT": "***",
        "HASH_KEY_BITS": "64",
    }
    hashes = (planned.plan.meaning, settings_key(planned.plan.cell))
    assert (planned.lock.recipe, planned.lock.settings) == hashes
    assert [finding.code for finding in outdated_masks(planned.stored, planned.plan)] == [
        "lock-masks-are-old"
    ]


def test_a_harmless_value_that_it_masked_follows_the_recipe(recipe):
    assert (
        planned_after(recipe, "BITS: 64", "BITS: 128").lock.sources[1].env["HASH_KEY_BITS"] == "128"
    )


@pytest.mark.parametrize(("old", "new"), [("[token=", "[-Dtoken="), ("/get?", "/other?")])
def test_another_change_still_makes_it_stale(recipe, old, new):
    assert planned_after(recipe, old, new).stale
