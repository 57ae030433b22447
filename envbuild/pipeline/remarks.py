"""Turn what a recipe records about its repository into the findings of a build."""

from collections.abc import Iterator

from envbuild.core.report import Finding, FindingKind
from envbuild.core.secrets import redact
from envbuild.init.fingerprints import fingerprint
from envbuild.init.recipe_file import RecipeFile, gap_name_of
from envbuild.lock.model import Lock
from envbuild.pipeline.request import Request
from envbuild.solve.recipe.repository import Remark


def _finding(remark: Remark, kind: FindingKind, fix: str = "") -> Finding:
    return Finding(
        code=kind,
        severity="warning" if kind == "gap" else "note",
        kind=kind,
        cause=redact(remark.what),
        fix=fix,
        file=remark.source.file if remark.source else None,
        line=remark.source.line if remark.source else None,
        package=remark.name or None,
    )


def _open_gaps(request: Request) -> Iterator[Remark]:
    """Yield the gaps that the user has neither filled nor accepted with --without."""
    recipe = request.plan.cell.recipe
    closed = {*request.without, *recipe.dependencies, *recipe.conda}
    closed.update(gap_name_of(asset) for asset in recipe.assets or ())
    return (gap for gap in recipe.gaps or () if gap.name not in closed)


def _gap_finding(gap: Remark, request: Request) -> Finding:
    fix = (
        f"Add it to {request.plan.file.name}. To do without it, delete its entry under `gaps` "
        f"there, or pass --without {gap.name}."
    )
    return _finding(gap, "gap", fix)


def _changed_files(request: Request) -> Iterator[Finding]:
    """Yield a warning for each file that lists other packages than when `init` read it."""
    recipe, file = request.plan.cell.recipe, request.plan.file
    fix = f"Run `envbuild init --force` to write {file.name} anew."
    if recipe.read_from is None and RecipeFile.read(file).is_unedited():
        cause = "an earlier envbuild wrote this recipe, so only its comments say what was left out"
        yield Finding(code="recipe-outdated", severity="warning", cause=cause, fix=fix)
    fix += " To keep the recipe, delete this file's line under `read_from` in it."
    for name, checksum in (recipe.read_from or {}).items():
        folder = request.plan.project
        if folder and fingerprint(folder / name) != checksum:
            yield Finding(
                code="repository-changed",
                severity="warning",
                kind="departure",
                cause="it has changed since `init` read it, and the recipe does not follow it",
                fix=fix,
                file=name,
            )


def _unreached_assets(request: Request, lock: Lock) -> Iterator[Finding]:
    """Yield a gap for each asset that the lock goes without, unless --without accepts that."""
    for asset in request.plan.cell.recipe.assets or ():
        name = gap_name_of(asset)
        if asset.meaning in lock.unreached_assets and name not in request.without:
            what = f"the weights {asset.name} are missing: they could not be downloaded"
            fix = (
                "Run this again where they can be. To do without them, delete their line under "
                f"`assets` in {request.plan.file.name}, or pass --without {name}."
            )
            yield _finding(Remark(what, name=name), "gap", fix)


def recorded_findings(request: Request, lock: Lock) -> list[Finding]:
    """Return the recipe's departures, and the gaps that need no smoke test to confirm them."""
    findings = [_gap_finding(gap, request) for gap in _open_gaps(request) if not gap.module]
    findings += _unreached_assets(request, lock)
    for departure in request.plan.cell.recipe.departures or ():
        findings.append(_finding(departure, "departure"))
    return [*findings, *_changed_files(request)]


def suspected_gaps(request: Request) -> dict[str, Finding]:
    """Return, by module, the gaps that another package may happen to fill."""
    return {gap.module: _gap_finding(gap, request) for gap in _open_gaps(request) if gap.module}
