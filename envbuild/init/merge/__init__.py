"""Weigh the claims of all the readers, and give one answer on each subject."""

from collections.abc import Sequence

from envbuild.core.errors import Location
from envbuild.core.platform import Platform
from envbuild.init.claims import Claim, CompilesAtRunTime, FileRead, OwnName, Trust
from envbuild.init.merge.assets import choose_assets
from envbuild.init.merge.imports import add_imports, add_programs
from envbuild.init.merge.sources import without_stale_sources
from envbuild.init.merge.submodules import check_submodules
from envbuild.init.merge.subprojects import add_subprojects
from envbuild.init.merge.unused import keep_one_for_each_module
from envbuild.init.merge.working_set import WorkingSet
from envbuild.init.needs import Needs
from envbuild.init.observations import (
    NOT_PLACED,
    findings_of,
    gap,
    left_out,
    location_of,
    not_placed,
)
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.builds import CPU
from envbuild.knowledge.names.python import pip_name
from envbuild.solve.recipe.dependencies import Dependency

_NAME_ITS_SOURCE = "Name its source under `packages`, by `git` or `path`."


def merge(claims: Sequence[Claim], platform: Platform, *, cpu: bool | None) -> Needs:
    """Merge the claims. `cpu` says whether the target has no GPU; None leaves that to them."""
    claims = without_stale_sources(claims)
    main = WorkingSet.of((claim for claim in claims if claim.trust is Trust.MAIN), platform)
    optional = WorkingSet.of((claim for claim in claims if claim.trust is Trust.OPTIONAL), platform)
    _take_versions_of_linked_files(main, claims)
    main.fill_in_versions(optional)

    add_subprojects(main, claims, cpu=main.cuda == CPU if cpu is None else cpu)
    _drop_own_names(main, claims)
    _find_sources_of_local_builds(main)
    add_imports(main, optional, claims)
    keep_one_for_each_module(main)
    check_submodules(main, claims)
    _report_optional_steps(main, optional)
    _apply_locked_versions(main)
    _apply_constraints(main)
    _drop_packages_without_source(main)
    add_programs(main, claims)
    assets, about_downloads = choose_assets(claims)

    return Needs(
        dependencies=main.dependencies,
        cuda=main.cuda,
        conda=main.conda,
        apt=main.apt,
        variables=main.variables,
        assets=tuple(assets),
        compiles_at_run_time=_first_run_time_compile(claims),
        indexes=main.indexes,
        hashes=main.hashes,
        files_with_hashes=main.files_with_hashes,
        files_read=_files_that_list_packages(main, claims),
        observations=(*main.observations, *about_downloads),
    )


def _take_versions_of_linked_files(main: WorkingSet, claims: Sequence[Claim]) -> None:
    """Learn which versions the authors had from the files that the README only links to."""
    by_file: dict[str, list[Claim]] = {}
    for claim in claims:
        if claim.trust is Trust.LINKED:
            by_file.setdefault(claim.location.file, []).append(claim)
    for claims_of_file in by_file.values():
        linked = WorkingSet.of(claims_of_file, main.platform)
        main.fill_in_versions(linked)
        main.once_installed = linked.once_installed | linked.dependencies | main.once_installed


def _drop_own_names(main: WorkingSet, claims: Sequence[Claim]) -> None:
    """Drop the repository's own name: on the index it is an older release, or a stranger's."""
    own_names = set()
    for claim in claims:
        if isinstance(claim.value, OwnName) and claim.trust is Trust.MAIN:
            own_names.add(claim.subject)
    for name in sorted(own_names - {"python", "torch"}):
        dependency = main.dependencies.get(name)
        if dependency and not dependency.origin and not known_package(name):
            del main.dependencies[name]
            main.report(left_out(f"{name}: it is this repository", dependency.where))


def _find_sources_of_local_builds(main: WorkingSet) -> None:
    """Take what an author built by hand from the address in the instructions, or the catalog."""
    for name, local_build in main.built_locally.items():
        known, elsewhere = known_package(name), main.named_elsewhere.get(name)
        if name in main.dependencies:
            continue
        if elsewhere and elsewhere.origin:
            main.add(elsewhere)
        elif known and known.from_source:
            main.add(local_build)


def _report_optional_steps(main: WorkingSet, optional: WorkingSet) -> None:
    """Report what could not be followed in the optional instructions, but only as a note."""
    already_reported = set(findings_of(main.observations))
    for finding in findings_of(optional.observations):
        if finding.code == NOT_PLACED and finding not in already_reported:
            main.report(left_out(f"a step of a side task: {finding.cause}", location_of(finding)))


def _apply_locked_versions(main: WorkingSet) -> None:
    """Narrow the listed packages to the releases that conda installed for their author."""
    for locked in main.locked:
        listed = main.dependencies.get(locked.dependency.name)
        if listed and not listed.origin and listed.name not in ("python", "torch"):
            main.add(locked.dependency)
        elif locked.spec and locked.spec.name in main.conda:
            main.conda[locked.spec.name] = locked.spec


def _apply_constraints(main: WorkingSet) -> None:
    """Narrow the listed packages. A recipe cannot constrain the others, so those are reported."""
    unapplied: dict[str, list[Dependency]] = {}
    for constraint in main.constraints:
        listed = main.dependencies.get(pip_name(constraint.name))
        if listed and not listed.origin:
            main.add(constraint)
        elif not listed and constraint.specifier:
            unapplied.setdefault(constraint.where.file, []).append(constraint)
    for constraints in unapplied.values():
        lines = ", ".join(constraint.requirement for constraint in constraints)
        cause = f"the constraints on packages that no list names are not applied: {lines}"
        main.report(not_placed(cause, constraints[0].where, "Add those that matter under `pip`."))


def _drop_packages_without_source(main: WorkingSet) -> None:
    """Report what the authors built themselves. The index's package would be a stranger's."""
    for name, dependency in list(main.dependencies.items()):
        known = known_package(name)
        if known and known.kind == "paper" and not dependency.origin:
            del main.dependencies[name]
            cause = f"{name} was left out: each paper has its own copy, and this one is not here"
            main.report(gap(name, cause, dependency.where, _NAME_ITS_SOURCE))

    for name, local_build in main.built_locally.items():
        where = local_build.where
        built = f"{name} was built from a folder on its author's machine"
        if name not in main.dependencies:
            main.report(gap(name, f"{built}, so it was left out", where, _NAME_ITS_SOURCE))
        elif not main.dependencies[name].origin:
            cause = f"{built}, so the catalog's is taken in its place"
            main.report(not_placed(cause, where, _NAME_ITS_SOURCE))


def _first_run_time_compile(claims: Sequence[Claim]) -> Location | None:
    for claim in claims:
        if isinstance(claim.value, CompilesAtRunTime):
            return claim.location
    return None


def _files_that_list_packages(main: WorkingSet, claims: Sequence[Claim]) -> set[str]:
    """Return the files whose change should make `make` warn. Code changes daily, so it does not."""
    files = set()
    for claim in claims:
        if isinstance(claim.value, FileRead) and claim.trust is Trust.MAIN:
            files.add(claim.subject)
    for dependency in main.dependencies.values():
        file = dependency.where.file
        if file == "setup.py" or not file.endswith(".py"):
            files.add(file)
    return files
