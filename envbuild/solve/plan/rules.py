"""Check a plan's compilers, versions and sources. Each public function yields its problems."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion

from envbuild.core.report import Severity
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.builds import newest_torch
from envbuild.knowledge.compat.cuda import is_released, nvcc_for, toolkit
from envbuild.knowledge.compat.gpus import Gpu
from envbuild.knowledge.compat.versions import leading, numbers, overlap, within
from envbuild.solve.plan.advice import advice
from envbuild.solve.plan.choice import release_for
from envbuild.solve.plan.compilers import gcc_of, nvcc_of
from envbuild.solve.plan.model import Plan, SourcePlan
from envbuild.solve.plan.planning import query_of
from envbuild.solve.plan.requirements import active_bounds
from envbuild.solve.plan.wheel_labels import fitness
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.source.packaging.wheel_tags import best_wheel

# Locking may still raise the plan's glibc, so that is no reason to refuse a wheel yet.
_ANY_GLIBC = "2.99"
_CORRECT_THE_PATH = "Correct the path. It is relative to the file that names it."


class PlanProblem(NamedTuple):
    """A finding that has yet to be given its line in the recipe."""

    # The recipe's key or package that it is about.
    subject: str
    code: str
    severity: Severity
    cause: str
    fix: str


def _oldest_gcc(torch: str) -> int:
    """Return the oldest gcc that compiles this torch's headers."""
    if numbers(torch) >= (2, 12):
        return 10
    return 9 if numbers(torch) >= (2, 2) else 7


def _may_have_cuda_code(source: SourcePlan) -> bool:
    if source.kind == "shipped":
        entry = known_package(source.name)
        return bool(entry and entry.cuda)
    return source.kind != "wheels"


def compiler_problems(plan: Plan) -> Iterator[PlanProblem]:
    """Check that gcc and nvcc exist, and suit torch and each other."""
    recipe, build = plan.cell.recipe, plan.choice.build
    nvcc, gcc, oldest = nvcc_of(recipe, build), gcc_of(recipe, build), _oldest_gcc(plan.torch)
    if gcc < oldest:
        cause = f"gcc {gcc} is too old for the headers of torch {plan.torch}"
        fix = f"Use gcc {oldest} or later, or remove `gcc`."
        yield PlanProblem("gcc", "gcc-too-old", "error", cause, fix)
    if plan.cuda is None:
        return

    add_image = f"Add `toolchain: IMAGE`, naming an image with nvcc {nvcc or plan.cuda} and its gcc"
    if nvcc is None:
        for source in filter(_may_have_cuda_code, plan.sources):
            cause = f"{source.name} is compiled, and no package of nvcc {plan.cuda} is known"
            fix = f"{add_image}, or pass --without {source.name}."
            yield PlanProblem(source.name, "no-nvcc", "warning", cause, fix)
        return
    if leading(nvcc, 1) != leading(plan.cuda, 1):
        cause = f"nvcc {nvcc} cannot compile for a torch that was built with CUDA {plan.cuda}"
        fix = f"Remove `nvcc`, or give one of CUDA {leading(plan.cuda, 1)}."
        yield PlanProblem("nvcc", "nvcc-torch-mismatch", "error", cause, fix)
    elif not recipe.toolchain and (nvcc_for(nvcc) != nvcc or not is_released(nvcc)):
        cause = f"no package of nvcc {nvcc} is known"
        yield PlanProblem("nvcc", "no-nvcc", "error", cause, f"{add_image}, or remove `nvcc`.")

    default, newest = toolkit(nvcc).gcc, toolkit(nvcc).newest_gcc
    fix = f"Use gcc {default}, which is the default."
    if gcc > newest:
        cause = f"nvcc {nvcc} takes no gcc newer than {newest}, and the recipe has {gcc}"
        yield PlanProblem("gcc", "gcc-too-new", "error", cause, fix)
    elif gcc == 12 and default < 12 and numbers(plan.torch) < (2, 4):
        cause = f"nvcc {nvcc} with gcc 12 misreads the pybind11 headers of torch {plan.torch}"
        yield PlanProblem("gcc", "nvcc-gcc12-pybind11-bug", "warning", cause, fix)


def _as_pip_specifier(conda_version: str) -> str:
    """Translate conda's versions into pip's. Return "" for those that pip cannot express."""
    clauses = []
    for clause in conda_version.split(","):
        if clause:
            clauses.append(f"=={clause}" if clause[0].isdigit() else clause)
    try:
        return str(Requirement(f"any{','.join(clauses)}").specifier)
    except ValueError:
        return ""


def version_problems(plan: Plan, dependencies: dict[str, Dependency]) -> Iterator[PlanProblem]:
    """Check the packages' versions against each other, the catalog's bounds and glibc."""
    for name, dependency in dependencies.items():
        if "," in dependency.specifier and not overlap(dependency.specifier, ""):
            cause = f"no version meets {dependency.requirement}"
            yield PlanProblem(name, "bound-conflict", "error", cause, "Remove one of the bounds.")

    for bound in active_bounds(plan.torch, plan.glibc, dependencies):
        limit = Requirement(bound.bound)
        name = str(canonicalize_name(limit.name))
        asked = [dependencies[name].specifier] if name in dependencies else []
        if spec := plan.cell.recipe.conda.get(name):
            asked.append(_as_pip_specifier(spec.version))
        for specifier in asked:
            if overlap(specifier, "") and not overlap(specifier, str(limit.specifier)):
                cause = f"{name}{specifier} cannot work here: {bound.why}"
                fix = f"Use {bound.bound}, or a newer {bound.package or 'torch'}."
                yield PlanProblem(name, "bound-conflict", "error", cause, fix)

    for name in dependencies:
        entry = known_package(name)
        if entry and entry.glibc and numbers(entry.glibc) > numbers(plan.glibc):
            cause = f"{name} needs glibc {entry.glibc}; for {plan.glibc} an old release is locked"
            fix = "Raise `glibc`, or run the image in place of the bundle."
            yield PlanProblem(name, "glibc-holds-package-back", "warning", cause, fix)


def torch_problems(plan: Plan) -> Iterator[PlanProblem]:
    """Check that the tables know the build of torch, and know of no fault in it."""
    recipe, choice, build = plan.cell.recipe, plan.choice, plan.choice.build
    if build.fault:
        # A lock that has it may well be used where it works.
        severity: Severity = "warning" if plan.locked_wheels else "error"
        cause = f"{build} is faulty: {build.fault}"
        yield PlanProblem("torch", "torch-build-faulty", severity, cause, advice(query_of(recipe)))
    if build.listed:
        return
    if build.confirmed:
        is_newer = numbers(build.torch) > numbers(newest_torch())
        cause = f"{build} is {'newer than' if is_newer else 'not in'} the tables"
        fix = "It is judged as the nearest row is; `make` audits the real files."
    else:
        unknown = "".join(f", with {name}" for name, version in choice.ready.items() if not version)
        cause = f"the tables do not know of {build} on Python {choice.python}{unknown}"
        without_channel = advice(replace(query_of(recipe), source=None, channel=()))
        fix = f"Locking will tell whether your channel has it. {without_channel}"
    yield PlanProblem("torch", "not-in-tables", "warning", cause, fix)


def release_problems(plan: Plan) -> Iterator[PlanProblem]:
    """Check that the catalog knows each compiled release to work with this torch and nvcc."""
    recipe, choice, build = plan.cell.recipe, plan.choice, plan.choice.build
    for name, release in choice.releases.items():
        entry = known_package(name)
        if entry and entry.kind == "git" and not (release in entry.releases or release.covers):
            cause = f"{name} {release.version} is newer than the tables"
            fix = f"Its tag is taken to be {release.rev}."
            yield PlanProblem(name, "not-in-tables", "warning", cause, fix)
        elif name in choice.untested:
            cause = f"{name} {release.version} is not known to work with torch {build.torch}"
            fix = f"It does with {release.tested}."
            yield PlanProblem(name, "package-untested", "warning", cause, fix)
        if recipe.nvcc and build.cuda and not within(recipe.nvcc, release.nvcc):
            cause = f"{name} {release.version} does not compile with nvcc {recipe.nvcc}"
            fix = "Remove `nvcc`, or use a later release."
            yield PlanProblem(name, "package-mismatch", "error", cause, fix)

    for name, (dependency, *_) in recipe.dependencies.items():
        entry = known_package(name)
        is_own_source = dependency.origin and dependency.origin.kind != "wheels"
        if not (is_own_source and entry and entry.releases):
            continue
        if not release_for(entry, "", build, choice.python):
            cause = f"no release of {name} in the tables compiles with torch {build.torch}"
            fix = f"Unless this source is newer, set `torch` within {entry.releases[0].tested}."
            yield PlanProblem(name, "package-untested", "warning", cause, fix)


def source_problems(plan: Plan, dependencies: dict[str, Dependency]) -> Iterator[PlanProblem]:
    """Check that the project, the sources and their patches are there."""
    if plan.project and not plan.project.is_dir():
        cause = f"there is no folder {plan.project}"
        yield PlanProblem("project", "source-missing", "error", cause, _CORRECT_THE_PATH)
    for source in plan.sources:
        name = source.name
        if name in dependencies and dependencies[name].extras:
            extras = ",".join(dependencies[name].extras)
            cause = f"{name} is built from source, so [{extras}] installs nothing"
            fix = "List the packages that it stands for under `pip`."
            yield PlanProblem(name, "extras-ignored", "warning", cause, fix)
        on_disk = (source.address, *source.patches) if source.kind == "path" else source.patches
        for written in on_disk:
            path = plan.file.parent / written
            if not os.path.exists(path):
                cause = f"{name} needs {os.path.normpath(path)}, which is missing"
                yield PlanProblem(name, "source-missing", "error", cause, _CORRECT_THE_PATH)
        if source.kind == "path" and source.address.endswith(".whl"):
            yield from _wheel_problems(name, os.path.basename(source.address), plan)
        entry = known_package(name)
        if entry and entry.is_gone(source.address):
            cause = f"this release of {name} has been taken down"
            fix = f'Write `{name}: "{entry.releases[0].version}"` under `packages`.'
            yield PlanProblem(name, "upstream-file-gone", "error", cause, fix)


def _wheel_problems(name: str, file: str, plan: Plan) -> Iterator[PlanProblem]:
    """Check a wheel on disk by its name. Only the audit can be sure of its torch and CUDA."""
    try:
        _, version, _, _ = parse_wheel_filename(file)
    except (InvalidWheelFilename, InvalidVersion):
        return  # locking says what is wrong with it
    if not best_wheel([file], plan.python, _ANY_GLIBC, plan.platform):
        cause = f"{file} is not for Python {plan.python} on Linux {plan.platform.label}"
        fix = "Name a wheel that fits, or set `python` to the wheel's."
        yield PlanProblem(name, "wheel-for-other-python", "error", cause, fix)
    elif fitness(version.local or "", plan) is None:
        cause = f"the name of {file} says that it is for another build than {plan.choice.build}"
        fix = "Name a wheel that fits, or set `torch` and `cuda` to the wheel's."
        yield PlanProblem(name, "wheel-for-other-torch", "warning", cause, fix)


def slim_problems(plan: Plan, gpus: Sequence[Gpu]) -> Iterator[PlanProblem]:
    """Check that `slim` keeps the device code for each of `gpus`."""
    recipe = plan.cell.recipe
    if not (recipe.slim and plan.cuda):
        return
    kept = {gpu.sm for gpu in recipe.gpus or ()}
    if not kept:
        cause = "`slim` keeps the device code for `gpus`, and the recipe names none"
        yield PlanProblem("slim", "slim-lacks-gpu", "error", cause, "Add `gpus`, or remove `slim`.")
    elif removed := ", ".join(str(gpu) for gpu in gpus if gpu.sm not in kept):
        cause = f"`slim` removes the device code for {removed}"
        fix = "Add it to `gpus`, or remove `slim`."
        yield PlanProblem("slim", "slim-lacks-gpu", "error", cause, fix)
