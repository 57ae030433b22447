"""Choose which of the projects inside a repository are built, and report those that cannot be."""

from collections.abc import Sequence
from dataclasses import replace

from envbuild.core.document import Text
from envbuild.init.claims import ITSELF, BuildableProject, Claim, CMakeModule
from envbuild.init.merge.working_set import WorkingSet
from envbuild.init.naming import project_name
from envbuild.init.observations import gap, left_out, not_placed
from envbuild.init.subprojects import FETCH_SUBMODULES
from envbuild.init.usage import Need
from envbuild.knowledge.catalog.search import known_package
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.origins import Origin
from envbuild.source.imports.reasons import Reason


def add_subprojects(main: WorkingSet, claims: Sequence[Claim], *, cpu: bool) -> None:
    """Add the extensions, and the other projects that the instructions or the imports ask for."""
    candidates = [claim.value for claim in claims if isinstance(claim.value, BuildableProject)]
    # An install command knew only the folder, so its entry has a name that may be wrong.
    names_by_folder: dict[str, list[str]] = {}
    for name, dependency in main.dependencies.items():
        if dependency.origin and dependency.origin.kind == "path":
            names_by_folder.setdefault(dependency.origin.address, []).append(name)
    installed: dict[str, Dependency] = {}
    for candidate in candidates:
        for name in names_by_folder.get(candidate.project.folder, ()):
            installed.setdefault(candidate.project.folder, main.dependencies.pop(name))

    for candidate in candidates:
        as_installed = installed.get(candidate.project.folder)
        _consider(main, candidate, as_installed, any_is_installed=bool(installed), cpu=cpu)

    main.dependencies.pop(ITSELF, None)  # if it is still there, the root has no setup.py
    for name, dependency in main.dependencies.items():
        # A clone's sources cannot be read here, so it gets all the headers that apt installs.
        if dependency.origin and dependency.origin.kind == "git":
            main.dependencies[name] = replace(dependency, headers=tuple(sorted(main.headers)))

    for claim in claims:
        if isinstance(claim.value, CMakeModule):
            cause = f"the module {claim.subject} is built by CMake alone"
            fix = f"Add `dev: true`, and build {claim.value.folder} under `envbuild run`."
            main.report(not_placed(cause, claim.location, fix))


def _has_stand_in(name: str) -> bool:
    """Return whether envbuild ships its own copy of a package."""
    known = known_package(name)
    return known is not None and known.kind == "shipped"


def _consider(
    main: WorkingSet,
    candidate: BuildableProject,
    as_installed: Dependency | None,
    *,
    any_is_installed: bool,
    cpu: bool,
) -> None:
    """Add one project or say why not. `as_installed` is the entry of its install command."""
    project = candidate.project
    if project.is_root and not project.extensions:  # it runs from where it is
        _add_requirements(main, candidate)
        return

    by_name = main.dependencies.get(project.name)
    is_listed = as_installed is not None or (by_name is not None and not by_name.origin)
    # envbuild's stand-in never takes the place of a copy that the repository carries.
    replaces_stand_in = _has_stand_in(project.name) and not project.is_root
    is_asked_for = as_installed is not None or (replaces_stand_in and is_listed)
    enough_need = Need.SIDE if replaces_stand_in else Need.ALWAYS
    if not (is_asked_for or project.extensions or candidate.need_of_packages >= enough_need):
        return

    is_missed = is_listed or not candidate.is_unused
    is_required = Need.ALWAYS in (candidate.need_of_modules, candidate.need_of_packages)
    if candidate.has_empty_submodule and not is_required:
        why = "it holds an empty submodule"
        _report_unbuildable(main, candidate, why, FETCH_SUBMODULES, is_missed=is_missed)
        return

    why_needless = _why_needless(candidate, any_is_installed=any_is_installed)
    if why_needless and not is_asked_for:
        main.built_locally.pop(project.name, None)
        main.report(left_out(f"the extension {project.name}: {why_needless}", project.where))
        return

    _add_requirements(main, candidate)
    if cpu and project.needs_cuda:
        # `pip freeze` lists it, but it is not the index's package of that name.
        main.dependencies.pop(project.name, None)
        fix = "Give a GPU with --gpu to build it."
        if _has_stand_in(project.name):
            fix += (
                f" If the authors did not change it, `{project.name}: any` takes envbuild's own "
                "copy."
            )
        _report_unbuildable(main, candidate, "it builds only with CUDA", fix, is_missed=is_missed)
    else:
        _add_as_package(main, candidate, as_installed)


def _why_needless(candidate: BuildableProject, *, any_is_installed: bool) -> str | None:
    """Say why an extension that no install command names need not be built, if that is so."""
    if any_is_installed and candidate.guarded_import:
        guard = f"at {candidate.guarded_import} {Reason.GUARDED.value}"
        return f"the notes do not install it, and {guard}"
    if candidate.need_of_modules == Need.ALWAYS:
        return None
    return candidate.why_needless


def _add_requirements(main: WorkingSet, candidate: BuildableProject) -> None:
    for requirement in candidate.requirements:
        main.add_claim(requirement)


def _report_unbuildable(
    main: WorkingSet, candidate: BuildableProject, why: str, fix: str, *, is_missed: bool
) -> None:
    """Report an extension that cannot be built. It is a gap if a list or a script mentions it."""
    project = candidate.project
    cause = f"the extension {project.name} was left out: {why}"
    if is_missed:
        main.report(gap(project.name, cause, project.where, fix))
    else:
        main.report(not_placed(cause, project.where, fix))


def _add_as_package(
    main: WorkingSet, candidate: BuildableProject, as_installed: Dependency | None
) -> None:
    """Put a project under `packages`, with the build settings of its install command."""
    project = candidate.project
    name = project.name
    if project.is_nameless and name in main.dependencies:  # two folders have one name
        name = project_name(project.folder)
    earlier = main.dependencies.get(name)
    if earlier and earlier.origin and earlier.origin.kind == "path":
        cause = f"{name} was left out: {earlier.origin.address} has the same name"
        main.report(not_placed(cause, project.where))
        return
    main.dependencies[name] = replace(
        as_installed or Dependency(name, project.where),
        name=name,
        where=project.where,
        origin=Origin("path", Text.at(project.folder, project.where)),
        port=bool(project.extensions),
        headers=candidate.headers,
    )
