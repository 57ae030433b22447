"""Find what would go wrong with a plan, before anything is downloaded."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuild.core.document import Text
from envbuild.core.errors import Location
from envbuild.core.report import Finding, Severity
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.builds import TorchBuild, newest_torch
from envbuild.knowledge.compat.cuda import is_released, nvcc_for, toolkit
from envbuild.knowledge.compat.gpus import Gpu, find_gpus
from envbuild.knowledge.compat.versions import leading, numbers, overlap, within
from envbuild.solve.plan.advice import advice
from envbuild.solve.plan.assets import asset_problems
from envbuild.solve.plan.choice import release_for
from envbuild.solve.plan.compilers import gcc_of, nvcc_of
from envbuild.solve.plan.contents import active_bounds, dependencies_of
from envbuild.solve.plan.devices import DevicePlan
from envbuild.solve.plan.format2 import outdated_masks
from envbuild.solve.plan.libraries import Problem, gpu_problems, name_problems, untested_variants
from envbuild.solve.plan.locking import completed
from envbuild.solve.plan.locks import Planned, plan_with_lock
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.planning import Impossible, place_of, query_of
from envbuild.solve.recipe import values
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.loader import load_cells
from envbuild.solve.recipe.model import Recipe
from envbuild.solve.recipe.secrets import secret_findings


def _compilers(plan: Plan, recipe: Recipe, build: TorchBuild) -> Iterator[Problem]:
    nvcc, gcc = nvcc_of(recipe, build), gcc_of(recipe, build)
    oldest = 10 if numbers(plan.torch) >= (2, 12) else 9 if numbers(plan.torch) >= (2, 2) else 7
    if gcc < oldest:
        cause = f"gcc {gcc} is too old for the headers of torch {plan.torch}"
        yield "gcc", "gcc-too-old", "error", cause, f"Use gcc {oldest} or later, or remove `gcc`."
    if plan.cuda is None:
        return
    image = f"Add `toolchain: IMAGE`, naming an image with nvcc {nvcc or plan.cuda} and its gcc"
    if nvcc is None:
        for source in (source for source in plan.sources if source.kind != "wheels"):
            if source.kind != "shipped" or ((row := known_package(source.name)) and row.cuda):
                cause = f"{source.name} is compiled, and no package of nvcc {plan.cuda} is known"
                fix = f"{image}, or pass --without {source.name}."
                yield source.name, "no-nvcc", "warning", cause, fix
        return
    if leading(nvcc, 1) != leading(plan.cuda, 1):
        cause = f"nvcc {nvcc} cannot compile for a torch that was built with CUDA {plan.cuda}"
        fix = f"Remove `nvcc`, or give one of CUDA {leading(plan.cuda, 1)}."
        yield "nvcc", "nvcc-torch-mismatch", "error", cause, fix
    elif not recipe.toolchain and (nvcc_for(nvcc) != nvcc or not is_released(nvcc)):
        fix = f"{image}, or remove `nvcc`."
        yield "nvcc", "no-nvcc", "error", f"no package of nvcc {nvcc} is known", fix
    fix = f"Use gcc {toolkit(nvcc).gcc}, which is the default."
    if gcc > (newest := toolkit(nvcc).newest_gcc):
        cause = f"nvcc {nvcc} takes no gcc newer than {newest}, and the recipe has {gcc}"
        yield "gcc", "gcc-too-new", "error", cause, fix
    elif gcc == 12 and toolkit(nvcc).gcc < 12 and numbers(plan.torch) < (2, 4):
        cause = f"nvcc {nvcc} with gcc 12 misreads the pybind11 headers of torch {plan.torch}"
        yield "gcc", "nvcc-gcc12-pybind11-bug", "warning", cause, fix


def _conda_specifier(version: str) -> str:
    """conda's versions as pip's, where they can be said so."""
    clauses = (f"=={one}" if one[:1].isdigit() else one for one in version.split(",") if one)
    try:
        return str(Requirement(f"any{','.join(clauses)}").specifier)
    except ValueError:
        return ""


def _versions(plan: Plan, recipe: Recipe, dependencies: dict[str, Dependency]) -> Iterator[Problem]:
    for name, dependency in dependencies.items():
        if dependency.specifier.count(",") and not overlap(dependency.specifier, ""):
            cause = f"no version meets {dependency.requirement}"
            yield name, "bound-conflict", "error", cause, "Remove one of the bounds."
    for bound in active_bounds(plan.torch, plan.glibc, dependencies):
        limit = Requirement(bound.bound)
        name = str(canonicalize_name(limit.name))
        asked = [dependencies[name].specifier] if name in dependencies else []
        if spec := recipe.conda.get(name):
            asked.append(_conda_specifier(spec.version))
        for specifier in asked:
            if overlap(specifier, "") and not overlap(specifier, str(limit.specifier)):
                cause = f"{name}{specifier} cannot work here: {bound.why}"
                fix = f"Use {bound.bound}, or a newer {bound.package or 'torch'}."
                yield name, "bound-conflict", "error", cause, fix
    for name in dependencies:
        row = known_package(name)
        if row and row.glibc and numbers(row.glibc) > numbers(plan.glibc):
            cause = f"{name} needs glibc {row.glibc}; for {plan.glibc} an old release is locked"
            fix = "Raise `glibc`, or run the image in place of the bundle."
            yield name, "glibc-holds-package-back", "warning", cause, fix


def _tables(plan: Plan) -> Iterator[Problem]:
    recipe, choice, build = plan.cell.recipe, plan.choice, plan.choice.build
    if build.fault:
        # A lock that has it may well be used where it works.
        severity: Severity = "warning" if plan.locked_wheels else "error"
        cause = f"{build} is faulty: {build.fault}"
        yield "torch", "torch-build-faulty", severity, cause, advice(query_of(recipe))
    if not (build.listed or build.confirmed):
        unknown = "".join(f", with {name}" for name in choice.ready if not choice.ready[name])
        cause = f"the tables do not know of {build} on Python {choice.python}{unknown}"
        fix = "Locking will tell whether your channel has it."
        sure = advice(replace(query_of(recipe), source=None, channel=()))
        yield "torch", "not-in-tables", "warning", cause, f"{fix} {sure}"
    elif not build.listed:
        newer = numbers(build.torch) > numbers(newest_torch())
        cause = f"{build} is {'newer than' if newer else 'not in'} the tables"
        fix = "It is judged as the nearest row is; `make` audits the real files."
        yield "torch", "not-in-tables", "warning", cause, fix
    for name, release in choice.releases.items():
        row = known_package(name)
        if row and row.kind == "git" and not (release in row.releases or release.covers):
            cause = f"{name} {release.version} is newer than the tables"
            yield name, "not-in-tables", "warning", cause, f"Its tag is taken to be {release.rev}."
        elif name in choice.untested:
            cause = f"{name} {release.version} is not known to work with torch {build.torch}"
            yield name, "package-untested", "warning", cause, f"It does with {release.tested}."
        if recipe.nvcc and build.cuda and not within(recipe.nvcc, release.nvcc):
            cause = f"{name} {release.version} does not compile with nvcc {recipe.nvcc}"
            yield name, "package-mismatch", "error", cause, "Remove `nvcc`, or use a later release."
    for name, (dependency, *_) in recipe.dependencies.items():
        row = known_package(name)
        compiled = dependency.origin and dependency.origin.kind != "wheels"
        if compiled and row and row.releases and not release_for(row, "", build, choice.python):
            cause = f"no release of {name} in the tables compiles with torch {build.torch}"
            fix = f"Unless this source is newer, set `torch` within {row.releases[0].tested}."
            yield name, "package-untested", "warning", cause, fix


def _sources(plan: Plan, dependencies: dict[str, Dependency]) -> Iterator[Problem]:
    if plan.project and not plan.project.is_dir():
        fix = "Correct the path. It is relative to the file that names it."
        yield "project", "source-missing", "error", f"there is no folder {plan.project}", fix
    for source in plan.sources:
        if source.name in dependencies and (extras := ",".join(dependencies[source.name].extras)):
            cause = f"{source.name} is built from source, so [{extras}] installs nothing"
            fix = "List the packages that it stands for under `pip`."
            yield source.name, "extras-ignored", "warning", cause, fix
        on_disk = [*([source.address] if source.kind == "path" else []), *source.patches]
        for path in (path for path in on_disk if not os.path.exists(plan.file.parent / path)):
            cause = (
                f"{source.name} needs {os.path.normpath(plan.file.parent / path)}, which is missing"
            )
            fix = "Correct the path. It is relative to the file that names it."
            yield source.name, "source-missing", "error", cause, fix
        row = known_package(source.name)
        if row and row.is_gone(source.address):
            cause = f"this release of {source.name} has been taken down"
            fix = f'Write `{source.name}: "{row.releases[0].version}"` under `packages`.'
            yield source.name, "upstream-file-gone", "error", cause, fix


def _slim(plan: Plan, gpus: Sequence[Gpu]) -> Iterator[Problem]:
    recipe = plan.cell.recipe
    if not (recipe.slim and plan.cuda):
        return
    kept = {gpu.sm for gpu in recipe.gpus or ()}
    if not kept:
        cause = "`slim` keeps the device code for `gpus`, and the recipe names none"
        yield "slim", "slim-lacks-gpu", "error", cause, "Add `gpus`, or remove `slim`."
    elif others := ", ".join(str(gpu) for gpu in gpus if gpu.sm not in kept):
        cause = f"`slim` removes the device code for {others}"
        yield "slim", "slim-lacks-gpu", "error", cause, "Add it to `gpus`, or remove `slim`."


def _placed(finding: Finding, where: Location) -> Finding:
    return finding.model_copy(update={"file": where.file, "line": where.line})


def check_plan(
    plan: Plan, *, gpus: Sequence[str] = (), driver: str | None = None, allow_ptx: bool = False
) -> list[Finding]:
    """`gpus` are judged besides the plan's own, and `driver` in place of its own. Errors first."""
    cell, choice = plan.cell, plan.choice
    recipe = cell.recipe
    dependencies = dependencies_of(recipe, plan.python)
    query = replace(
        query_of(recipe),
        gpus=tuple(dict.fromkeys(gpu for names in (*plan.gpus, *gpus) for gpu in find_gpus(names))),
        driver=values.driver(Text.at(driver, Location("--driver"))) if driver else plan.driver,
    )
    problems = [
        *_compilers(plan, recipe, choice.build),
        *_versions(plan, recipe, dependencies),
        *_tables(plan),
        *_sources(plan, dependencies),
        *_slim(plan, query.gpus),
        *name_problems(plan, dependencies),
        *gpu_problems(plan, query),
        *untested_variants(plan),
        *asset_problems(recipe, dependencies),
    ]
    findings = []
    for subject, code, severity, cause, fix in problems:
        package = subject if subject in recipe.dependencies else None
        finding = Finding(code=code, severity=severity, cause=cause, fix=fix, package=package)
        findings.append(_placed(finding, place_of(cell, subject, "torch")))
    for finding in DevicePlan(plan, choice.build, query, allow_ptx).findings():
        own = finding.gpu in plan.gpus if finding.gpu else not driver
        subjects = ["gpus" if finding.gpu else "driver"] if own else ["cuda", "torch"]
        findings.append(_placed(finding, place_of(cell, *subjects)))
    findings += secret_findings(recipe)
    return sorted(findings, key=lambda finding: finding.severity != "error")


@dataclass(frozen=True)
class Verdict:
    """One environment of a recipe. An impossible one has findings and no versions."""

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

    @property
    def summary(self) -> str:
        parts = [
            f"torch {self.torch} ({self.torch_source}{', locked' if self.locked else ''})",
            f"CUDA {self.cuda}" if self.cuda else "CPU only",
            f"Python {self.python}",
            *([f"nvcc {self.nvcc} for {' '.join(self.architectures)}"] if self.nvcc else []),
        ]
        detail = f": {', '.join(parts)}" if self.torch else ""
        return f"{self.name} {'is fine' if self.ok else 'cannot work'}{detail}"


def _newer_in_catalog(planned: Planned) -> Iterator[Finding]:
    """An upgrade of envbuild never changes what a lock builds, but may know a better way."""
    plan = planned.plan
    patches = (plan.file.parent / patch for source in plan.sources for patch in source.patches)
    if not (all(map(os.path.isfile, patches)) and (lock := planned.lock)):
        return
    built = {source.name for source in lock.sources}
    for name in (source.name for source in plan.sources if source.name not in built):
        yield Finding(
            code="catalog-is-newer",
            severity="warning",
            cause=f"the lock has {name} ready made, and the catalog compiles it for this torch",
            fix="`envbuild lock` takes that over.",
            package=name,
        )
    for then, now in zip(lock.sources, completed(lock, plan).sources, strict=True):
        if (then.env, then.patches) != (now.env, now.patches):
            yield Finding(
                code="catalog-is-newer",
                severity="note",
                cause=f"the catalog has other variables or patches for {then.name} than the lock",
                fix="`envbuild lock` takes them over.",
                package=then.name,
            )


def _left_to_locking(plan: Plan) -> Iterator[Finding]:
    build = plan.choice.build
    if build.listed and not build.confirmed:
        yield Finding(
            code="channel-not-asked",
            severity="note",
            cause=f"locking will tell whether your channel has {build}, and what comes ready made",
            fix="If it has none, locking takes the next build that the recipe allows.",
        )


def check_recipe(
    argument: str,
    *,
    gpus: Sequence[str] = (),
    driver: str | None = None,
    allow_ptx: bool = False,
) -> Iterator[Verdict]:
    """Each cell's locked build, else the one that locking would pick."""
    for cell in load_cells(argument):
        try:
            planned = plan_with_lock(cell)
        except Impossible as error:
            yield Verdict(cell.name, False, [error.finding])
            continue
        plan = planned.plan
        findings = check_plan(plan, gpus=gpus, driver=driver, allow_ptx=allow_ptx)
        findings += _newer_in_catalog(planned)
        findings += outdated_masks(planned.stored, plan) if planned.stored and planned.lock else ()
        ok = all(finding.severity != "error" for finding in findings)
        findings += _left_to_locking(plan) if ok else ()
        versions = (plan.python, plan.cuda, plan.torch, plan.torch_source)
        compiled = (plan.gpus, plan.architectures, plan.toolchain.nvcc)
        yield Verdict(cell.name, ok, findings, not planned.stale, *versions, *compiled)
