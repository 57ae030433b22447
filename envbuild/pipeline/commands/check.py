"""`check`: the recipe, and what its versions will break in its project."""

from collections.abc import Sequence
from dataclasses import replace

from envbuild.solve.plan.check import Verdict, check_recipe
from envbuild.solve.plan.locks import plan_with_lock
from envbuild.solve.recipe.loader import load_cells


def check_with_project(
    argument: str, *, gpus: Sequence[str], driver: str | None, allow_ptx: bool
) -> list[Verdict]:
    """Check each cell of a recipe. If it can work, add the lines that its versions would break."""
    verdicts = list(check_recipe(argument, gpus=gpus, driver=driver, allow_ptx=allow_ptx))
    results = []
    for cell, verdict in zip(load_cells(argument), verdicts, strict=True):
        if verdict.ok and cell.recipe.project:
            from envbuild.pipeline.steps.breaks import foreseen_breaks  # slow to import

            breaks = foreseen_breaks(plan_with_lock(cell))
            verdict = replace(verdict, findings=[*verdict.findings, *breaks])
        results.append(verdict)
    return results
