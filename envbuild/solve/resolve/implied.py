"""Find what a plan's packages need that the recipe does not name: libraries, and nvcc."""

from collections.abc import Iterable, Iterator, Mapping

from envbuild.core.errors import InputError, Location
from envbuild.knowledge.catalog.search import known_package
from envbuild.lock.model import IndexFile
from envbuild.solve.plan.contents import applies, dependencies_of
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.planning import plan_wider
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.resolve.sources import parsed
from envbuild.source.packaging.metadata import PackageMetadata


def _unplanned(plan: Plan, needs: Iterable[Dependency]) -> Iterator[Dependency]:
    """Those that pip's index serves wrongly: without CUDA or compilers, or for another torch."""
    recipe = plan.cell.recipe
    names = (*dependencies_of(recipe, plan.python), *recipe.conda)
    planned = {entry.name for entry in map(known_package, names) if entry}
    for need in needs:
        entry = known_package(need.name)
        if not entry or entry.name in planned or not applies(need, plan.python):
            continue
        if entry.kind == "paper":
            cause = f"a package requires {need.name}, and each paper has its own {need.name}"
            fix = f"Name the paper's copy under `packages`, as in `{need.name}: ./{need.name}`."
            raise InputError(cause, fix, need.where)
        is_tied = entry.kind != "torch" and entry.follows_torch and need.name not in entry.builds
        if is_tied or entry.compiles_at_run_time:
            yield need


def _wider(plan: Plan, needs: Iterable[Dependency], *, has_cuda: bool) -> Plan | None:
    implied, known = list(_unplanned(plan, needs)), plan.cell.recipe.needs_nvcc
    needs_nvcc = known or (has_cuda and bool(plan.cuda) and not plan.toolchain.nvcc)
    if implied or needs_nvcc != known:
        return plan_wider(plan, implied, needs_nvcc=needs_nvcc)
    return None


def with_needs_of_sources(plan: Plan, projects: Mapping[str, PackageMetadata]) -> Plan | None:
    """None if the plan has them all."""
    places = {source.name: source.where for source in plan.sources}
    needs = (
        Dependency(
            need.name,
            places.get(name) or Location(str(plan.file)),
            str(need.specifier),
            marker=str(need.marker or ""),
        )
        for name, project in projects.items()
        for need in parsed((*project.requires, *project.build_requires))
    )
    return _wider(plan, needs, has_cuda=any(project.has_cuda for project in projects.values()))


def with_needs_of_wheels(plan: Plan, chosen: Iterable[IndexFile]) -> Plan | None:
    """`chosen` is the solver's answer. A wheel that asks for a paper's name means the index's."""
    where = Location(str(plan.file))
    # torch's own Triton would bring gcc to every recipe.
    entries = ((file, known_package(file.name)) for file in chosen if not file.core)
    needs = (
        Dependency(file.name, where, f"=={file.version}" if entry.kind == "sdist" else "")
        for file, entry in entries
        if entry and entry.kind != "paper" and file.name == entry.name
    )
    return _wider(plan, needs, has_cuda=False)
