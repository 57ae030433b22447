"""The builds that a CI workflow makes of a recipe: itself, and a twin for the other device."""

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
    """The workflow writes out the twin's recipe from its text."""

    def cell(of: Plan, recipe: str, text: str) -> dict[str, str]:
        built = {source.name for source in of.sources}
        options = " ".join(f"--without {package}" for package in without if package in built)
        device = "cuda" if of.cuda else CPU
        return {"device": device, "recipe": recipe, "options": options, "twin": text}

    recipe = _as_argument(plan.file)
    cells = [cell(plan, f"{recipe}@{plan.cell.label}" if plan.cell.label else recipe, "")]
    if twin := _twin(plan):
        fields = {
            "extends": recipe,
            "cuda": twin.cuda or CPU,
            "torch": twin.torch,
            "torch_from": twin.torch_source,
            "python": twin.python,
        }
        text = "\n".join(
            f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in fields.items()
        )
        cells.append(cell(twin, f"{plan.name}-twin.yaml", text))
    return sorted(cells, key=lambda one: one["device"])


def _twin(plan: Plan) -> Plan | None:
    """The same torch and packages for the other device, on the same Python if there is one."""
    cell = plan.cell
    cuda = CPU if plan.cuda else None
    other = replace(cell.recipe, cuda=cuda, torch=f"=={plan.torch}", torch_from=None)
    for python in (plan.python, None):
        with suppress(EnvbuildError):
            return plan_cell(replace(cell, recipe=replace(other, python=python)))
    return None


def _as_argument(file: Path) -> str:
    """How a checkout of the current folder names the recipe."""
    if file.parent == shipped("recipes"):
        return file.stem
    inside = file.is_relative_to(Path.cwd())
    return f"./{file.relative_to(Path.cwd()).as_posix() if inside else file.name}"
