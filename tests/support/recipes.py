"""Write a recipe in the current folder, and load, plan or check it."""

from dataclasses import replace
from pathlib import Path

import pytest

from envbuild.core.errors import InputError
from envbuild.solve.plan.check import check_recipe
from envbuild.solve.plan.planning import load_cell, plan_cell
from envbuild.solve.recipe.loader import load_cells


def load_plan(argument):
    return plan_cell(load_cell(argument))


def load_plans(argument):
    return tuple(map(plan_cell, load_cells(argument)))


def write(content, name="r.yaml"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def plan(content):
    return load_plan(write(content))


def verdict(content, **options):
    (only,) = check_recipe(write(content), **options)
    return only


def codes(found):
    return [(finding.code, finding.severity) for finding in found.findings]


def refusal(content):
    with pytest.raises(InputError) as caught:
        list(check_recipe(write(content)))
    return caught.value


def anonymous(planned):
    return replace(planned, name="")
