"""Refuse what cannot work, before anything is downloaded."""

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.events import warn
from envbuild.core.files import holds_home
from envbuild.core.report import Finding
from envbuild.init.recipe_file import gap_name_of
from envbuild.pipeline.request import Request
from envbuild.solve.plan.check import check_plan
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.planning import place_of


def require_possible(plan: Plan, *, allow_ptx: bool) -> list[Finding]:
    """Return the findings of `check`, or raise the first one that is an error."""
    findings = check_plan(plan, allow_ptx=allow_ptx)
    for finding in findings:
        if finding.severity == "error":
            where = Location(finding.file or str(plan.file), finding.line)
            raise EnvbuildError(f"{finding.cause} [{finding.code}]", finding.fix, where)
        if finding.severity == "warning":
            warn(finding.cause)
    return findings


def refuse_home_as_project(plan: Plan) -> None:
    """Stop before the smoke test lets the project's code read the user's keys and tokens."""
    if plan.project and holds_home(plan.project):
        cause = "`project` holds your whole home folder, which the code under test could then read"
        fix = "Move the project into a folder of its own, or remove `project`."
        raise InputError(cause, fix, place_of(plan.cell, "project"))


def check_names(request: Request) -> None:
    """Refuse a --without or a --source that names no package of the recipe."""
    plan = request.plan
    packages = {*plan.declared, *(source.name for source in plan.sources)}
    choices = sorted(packages - {"torch", "numpy"})
    gaps = {gap.name for gap in plan.cell.recipe.gaps or ()}
    for asset in plan.cell.recipe.assets or ():
        stored = request.planned.stored
        if stored and asset.meaning in stored.unreached_assets:
            gaps.add(gap_name_of(asset))
    replaced = (*request.replaced_files, *request.mirrors)
    for name in (*request.without, *replaced):
        if name in gaps and name not in replaced:  # --without also accepts a gap
            continue
        if name not in choices:
            fix = f"Its packages are: {', '.join(choices) or 'none'}."
            raise InputError(f"{plan.name} has no package {name} to leave out or replace", fix)
        if name in request.without and name in replaced:
            raise InputError(f"{name} is given to both --without and --source", "Drop one of them.")
