"""Find what a plan's packages need that the recipe does not name: libraries, and nvcc."""

from collections.abc import Iterable, Iterator, Mapping

from envbuild.core.errors import InputError, Location
from envbuild.knowledge.catalog.search import known_package
from envbuild.lock.model import IndexFile
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.planning import plan_wider
from envbuild.solve.plan.requirements import applies, dependencies_of
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.resolve.sources import parse_requirements
from envbuild.source.packaging.metadata import PackageMetadata


def _unplanned(plan: Plan, needs: Iterable[Dependency]) -> Iterator[Dependency]:
    """Yield the needs that the plan lacks and that pip's index would serve wrongly.

    The index has such a package only for another torch, or without the compilers that it runs.
    """
    recipe = plan.cell.recipe
    names = (*dependencies_of(recipe, plan.python), *recipe.conda)
    planned = {entry.name for entry in map(known_package, names) if entry}
    for need in needs:
        entry = known_package(need.name)
        if not entry or entry.name in planned or not applies(need, plan.python, plan.platform):
            continue
        if entry.kind == "paper":
            cause = f"a package requires {need.name}, and each paper has its own {need.name}"
            fix = f"Name the paper's copy under `packages`, as in `{need.name}: ./{need.name}`."
            raise InputError(cause, fix, need.where)
        is_tied = entry.kind != "torch" and entry.follows_torch and need.name not in entry.builds
        if is_tied or entry.compiles_at_run_time:
            yield need


def _widened(plan: Plan, needs: Iterable[Dependency], *, has_cuda: bool) -> Plan | None:
    """Plan again with these needs, and with nvcc for CUDA code. Return None if nothing is new."""
    implied = list(_unplanned(plan, needs))
    had_nvcc = plan.cell.recipe.needs_nvcc
    needs_nvcc = had_nvcc or (has_cuda and bool(plan.cuda) and not plan.toolchain.nvcc)
    if implied or needs_nvcc != had_nvcc:
        return plan_wider(plan, implied, needs_nvcc=needs_nvcc)
    return None


def with_needs_of_sources(plan: Plan, projects: Mapping[str, PackageMetadata]) -> Plan | None:
    """Return the plan with what the sources' metadata asks for, or None if it has all that."""
    places = {source.name: source.where for source in plan.sources}
    needs = []
    for name, project in projects.items():
        where = places.get(name) or Location(str(plan.file))
        for need in parse_requirements((*project.requires, *project.build_requires)):
            marker = str(need.marker or "")
            needs.append(Dependency(need.name, where, str(need.specifier), marker=marker))
    return _widened(plan, needs, has_cuda=any(project.has_cuda for project in projects.values()))


def with_needs_of_wheels(plan: Plan, chosen: Iterable[IndexFile]) -> Plan | None:
    """Return the plan with the catalog's libraries among uv's choices, or None if it has them."""
    needs = []
    for file in chosen:
        if file.core:  # torch's own Triton would bring gcc to every recipe
            continue
        entry = known_package(file.name)
        # A wheel that asks for a name which papers use means the package on the index.
        if entry and entry.kind != "paper" and file.name == entry.name:
            specifier = f"=={file.version}" if entry.kind == "sdist" else ""
            needs.append(Dependency(file.name, Location(str(plan.file)), specifier))
    return _widened(plan, needs, has_cuda=False)
