"""Find what would go wrong with a plan, before anything is downloaded."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from envbuild.core.document import Text
from envbuild.core.errors import Location
from envbuild.core.platform import Platform
from envbuild.core.report import Finding
from envbuild.knowledge.compat.gpus import Gpu, find_gpus
from envbuild.solve.plan import arm, libraries, rules
from envbuild.solve.plan.choice import BuildQuery
from envbuild.solve.plan.completing import completed
from envbuild.solve.plan.devices import DeviceCheck
from envbuild.solve.plan.format2 import outdated_masks
from envbuild.solve.plan.locks import Planned, plan_with_lock
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.planning import Impossible, place_of, query_of
from envbuild.solve.plan.requirements import dependencies_of
from envbuild.solve.recipe import values
from envbuild.solve.recipe.loader import Cell, load_cells
from envbuild.solve.recipe.secrets import secret_findings


def _placed(finding: Finding, where: Location) -> Finding:
    return finding.model_copy(update={"file": where.file, "line": where.line})


def _query_with(plan: Plan, gpus: Sequence[str], driver: str | None) -> BuildQuery:
    """Return the recipe's query with more GPUs, and perhaps with another driver."""
    all_gpus: list[Gpu] = []
    for name in (*plan.gpus, *gpus):
        all_gpus += find_gpus(name)
    return replace(
        query_of(plan.cell.recipe),
        gpus=tuple(dict.fromkeys(all_gpus)),
        driver=values.driver(Text.at(driver, Location("--driver"))) if driver else plan.driver,
    )


def check_plan(
    plan: Plan, *, gpus: Sequence[str] = (), driver: str | None = None, allow_ptx: bool = False
) -> list[Finding]:
    """Return the plan's findings, errors first.

    `gpus` are checked besides the plan's own, and `driver` in place of its own.
    """
    cell, recipe = plan.cell, plan.cell.recipe
    dependencies = dependencies_of(recipe, plan.python)
    query = _query_with(plan, gpus, driver)
    problems = [
        *rules.compiler_problems(plan),
        *rules.version_problems(plan, dependencies),
        *rules.torch_problems(plan),
        *rules.release_problems(plan),
        *rules.source_problems(plan, dependencies),
        *rules.slim_problems(plan, query.gpus),
        *arm.arm_problems(plan, dependencies),
        *libraries.name_problems(plan, dependencies),
        *libraries.gpu_problems(plan, query),
        *libraries.untested_variants(plan),
        *libraries.asset_problems(recipe, dependencies),
    ]
    findings = []
    for subject, code, severity, cause, fix in problems:
        package = subject if subject in recipe.dependencies else None
        finding = Finding(code=code, severity=severity, cause=cause, fix=fix, package=package)
        findings.append(_placed(finding, place_of(cell, subject, "torch")))
    for finding in DeviceCheck(plan, plan.choice.build, query, allow_ptx).findings():
        if finding.gpu in plan.gpus:
            where = place_of(cell, "gpus")
        elif not finding.gpu and not driver:
            where = place_of(cell, "driver")
        else:  # the GPU or the driver is from the command line, so the build is at fault
            where = place_of(cell, "cuda", "torch")
        findings.append(_placed(finding, where))
    findings += secret_findings(recipe)
    return sorted(findings, key=lambda finding: finding.severity != "error")


@dataclass(frozen=True)
class Verdict:
    """The result of checking one environment. An impossible one has no versions."""

    name: str
    ok: bool
    findings: list[Finding]
    locked: bool = False
    python: str | None = None
    cuda: str | None = None
    torch: str | None = None
    torch_source: str | None = None
    gpus: tuple[str, ...] = ()
    architectures: tuple[str, ...] = ()
    nvcc: str | None = None
    platform: Platform | None = None

    @property
    def summary(self) -> str:
        """Return the line that `envbuild check` prints for it."""
        headline = f"{self.name} {'is fine' if self.ok else 'cannot work'}"
        if not self.torch:
            return headline
        parts = [
            f"torch {self.torch} ({self.torch_source}{', locked' if self.locked else ''})",
            f"CUDA {self.cuda}" if self.cuda else "CPU only",
            f"Python {self.python}",
        ]
        if self.platform is Platform.AARCH64:
            parts.append("ARM")
        if self.nvcc:
            parts.append(f"nvcc {self.nvcc} for {' '.join(self.architectures)}")
        return f"{headline}: {', '.join(parts)}"


def _newer_in_catalog(planned: Planned) -> Iterator[Finding]:
    """Yield what the catalog would now do differently from a current lock.

    An upgrade of envbuild never changes what a lock builds, so the user has to lock again.
    """
    plan = planned.plan
    for source in plan.sources:
        if not all(os.path.isfile(plan.file.parent / patch) for patch in source.patches):
            return  # the comparison reads the patches, and a missing one is reported already
    lock = planned.lock
    if not lock:
        return
    built = {source.name for source in lock.sources}
    for source in plan.sources:
        name = source.name
        if name not in built:
            yield Finding(
                code="catalog-is-newer",
                severity="warning",
                cause=f"the lock has {name} ready made, and the catalog compiles it for this torch",
                fix="`envbuild lock` takes that over.",
                package=name,
            )
    for locked, fresh in zip(lock.sources, completed(lock, plan).sources, strict=True):
        name = locked.name
        if (locked.env, locked.patches) != (fresh.env, fresh.patches):
            yield Finding(
                code="catalog-is-newer",
                severity="note",
                cause=f"the catalog has other variables or patches for {name} than the lock",
                fix="`envbuild lock` takes them over.",
                package=name,
            )


def _left_to_locking(plan: Plan) -> Iterator[Finding]:
    """Yield a note if only the channel can confirm the build of torch."""
    build = plan.choice.build
    if build.listed and not build.confirmed:
        yield Finding(
            code="channel-not-asked",
            severity="note",
            cause=f"locking will tell whether your channel has {build}, and what comes ready made",
            fix="If it has none, locking takes the next build that the recipe allows.",
        )


def _check_cell(cell: Cell, gpus: Sequence[str], driver: str | None, allow_ptx: bool) -> Verdict:
    """Check the cell's locked build, or else the one that locking would pick."""
    try:
        planned = plan_with_lock(cell)
    except Impossible as error:
        return Verdict(cell.name, ok=False, findings=[error.finding])
    plan = planned.plan
    findings = check_plan(plan, gpus=gpus, driver=driver, allow_ptx=allow_ptx)
    findings += _newer_in_catalog(planned)
    if planned.stored and planned.lock:
        findings += outdated_masks(planned.stored, plan)
    ok = all(finding.severity != "error" for finding in findings)
    if ok:
        findings += _left_to_locking(plan)
    return Verdict(
        name=cell.name,
        ok=ok,
        findings=findings,
        locked=not planned.stale,
        python=plan.python,
        cuda=plan.cuda,
        torch=plan.torch,
        torch_source=plan.torch_source,
        gpus=plan.gpus,
        architectures=plan.architectures,
        nvcc=plan.toolchain.nvcc,
        platform=plan.platform,
    )


def check_recipe(
    argument: str,
    *,
    gpus: Sequence[str] = (),
    driver: str | None = None,
    allow_ptx: bool = False,
) -> Iterator[Verdict]:
    """Yield a verdict for each environment of a recipe."""
    for cell in load_cells(argument):
        yield _check_cell(cell, gpus, driver, allow_ptx)
