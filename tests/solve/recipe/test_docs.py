"""The pages' examples work, and their tables leave nothing out."""

import re

import pytest

from envbuild.solve.plan.check import check_recipe
from envbuild.solve.recipe.model import ALIASES, KEYS
from tests.support.common import ROOT, envbuild
from tests.support.recipes import write

RECIPES = (ROOT / "docs/reference/recipes.md").read_text("utf-8")
COMPATIBILITY = (ROOT / "docs/reference/compatibility.md").read_text("utf-8")
EXAMPLE = re.compile(r"```yaml\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize("example", EXAMPLE.findall(RECIPES))
def test_each_recipe_passes(example):
    assert {one.ok for one in check_recipe(write(example))} == {True}


def test_the_table_of_own_rows_works():
    (table,) = EXAMPLE.findall(COMPATIBILITY)
    write("gpus: L2\ntorch: 2.7.1\ncuda: 12.9\nlab_ops: 1.2")
    shown = envbuild("check", "r.yaml", env={"ENVBUILD_TABLES": write(table, "t.yaml")}).stdout
    assert shown.startswith("r is fine: torch 2.7.1 (conda-forge)")


def test_every_key_is_described():
    assert [key for key in (*KEYS, *ALIASES) if f"`{key}`" not in RECIPES] == []


def test_every_finding_is_described():
    files = ("check.py", "rules.py", "devices.py", "advice.py", "libraries.py")
    source = "".join((ROOT / "envbuild/solve/plan" / name).read_text() for name in files)
    codes = set(re.findall(r'"([a-z0-9]+(?:-[a-z0-9]+)+)"', source))
    assert "torch-ptx-only" in codes
    assert [code for code in codes if f"`{code}`" not in COMPATIBILITY] == []
