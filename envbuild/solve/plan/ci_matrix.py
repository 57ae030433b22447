"""List what a CI workflow builds: a recipe, and its twin for the other device, CPU or CUDA."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from envbuild.core.errors import EnvbuildError
from envbuild.core.resources import shipped
from envbuild.knowledge.compat.builds import CPU
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.planning import plan_cell


def ci_cells(plan: Plan, without: Sequence[str]) -> list[dict[str, str]]:
    """Return the rows of the workflow's matrix. The twin's row holds the text of its recipe."""
    recipe = _as_argument(plan.file)
    rows = [_row(plan, cell_argument(plan), without)]
    if twin := _twin(plan):
        rows.append(_row(twin, f"{plan.name}-twin.yaml", without, _twin_text(twin, recipe)))
    return sorted(rows, key=lambda row: row["device"])


def cell_argument(plan: Plan) -> str:
    """Return the argument that names this very cell in a checkout of the current folder."""
    recipe = _as_argument(plan.file)
    return f"{recipe}@{plan.cell.label}" if plan.cell.label else recipe


def _row(plan: Plan, recipe: str, without: Sequence[str], twin_text: str = "") -> dict[str, str]:
    built = {source.name for source in plan.sources}
    options = " ".join(f"--without {package}" for package in without if package in built)
    device = "cuda" if plan.cuda else CPU
    return {"device": device, "recipe": recipe, "options": options, "twin": twin_text}


def _twin_text(twin: Plan, parent: str) -> str:
    """Write the twin as a recipe that extends `parent`."""
    fields = {
        "extends": parent,
        "cuda": twin.cuda or CPU,
        "torch": twin.torch,
        "torch_from": twin.torch_source,
        "python": twin.python,
    }
    lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in fields.items()]
    return "\n".join(lines)


def _twin(plan: Plan) -> Plan | None:
    """Plan the same torch and packages for the other device, on the same Python if possible."""
    cell = plan.cell
    cuda = CPU if plan.cuda else None
    other = replace(cell.recipe, cuda=cuda, torch=f"=={plan.torch}", torch_from=None)
    for python in (plan.python, None):
        with suppress(EnvbuildError):
            return plan_cell(replace(cell, recipe=replace(other, python=python)))
    return None


def _as_argument(file: Path) -> str:
    """Return the argument that names the recipe in a checkout of the current folder."""
    if file.parent == shipped("recipes"):
        return file.stem
    inside = file.is_relative_to(Path.cwd())
    return f"./{file.relative_to(Path.cwd()).as_posix() if inside else file.name}"
