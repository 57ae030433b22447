"""Add the packages and programs that the code uses and no instruction names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from envbuild.init.claims import (
    BuildableProject,
    Claim,
    ImportedModule,
    InstalledModule,
    RetiredImport,
    StartedProgram,
    UnfetchedSubmodule,
)
from envbuild.init.merge.unused import drop_unused, is_compiled
from envbuild.init.merge.working_set import WorkingSet
from envbuild.init.naming import project_name, provider_among
from envbuild.init.observations import gap, left_out, not_placed
from envbuild.init.policy import policy
from envbuild.init.usage import Need
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.names.python import providers, wrapped_programs
from envbuild.solve.recipe.dependencies import CondaSpec, Dependency


def add_imports(main: WorkingSet, optional: WorkingSet, claims: Sequence[Claim]) -> None:
    """Bring the packages in line with what the code imports."""
    imports = _imports_in(claims)
    dropped = _drop_retired(main, imports, claims)
    lacks_code = any(isinstance(claim.value, UnfetchedSubmodule) for claim in claims)
    dropped |= drop_unused(main, imports, lacks_code=lacks_code)

    built_here: set[str] = set()
    for claim in claims:
        if isinstance(claim.value, BuildableProject):
            built_here |= claim.value.project.modules | claim.value.project.packages
    installed = {c.subject: c.value.package for c in claims if isinstance(c.value, InstalledModule)}
    for module, imported in imports.items():
        if imported.use.need == Need.NONE or module in built_here or module in dropped:
            continue
        package = installed.get(module, "")
        if package in main.dependencies or package in main.built_locally:
            continue
        if package in main.once_installed and not providers(module):
            main.add(main.once_installed[package])
            continue
        is_listed = provider_among(module, [*main.dependencies, *main.conda])
        if not is_listed and not _has_fork(main, module):
            _add_import(main, optional, module, imported)

    # Where only the name is given, take the version that an author had.
    for name, dependency in main.dependencies.items():
        if name in main.once_installed and not (dependency.specifier or dependency.origin):
            main.dependencies[name] = replace(main.once_installed[name], extras=dependency.extras)
    _report_unneeded_optional_packages(main, optional, dropped)


def add_programs(main: WorkingSet, claims: Sequence[Claim]) -> None:
    """Add the programs that the code starts, by itself or through a package such as GitPython.

    A package that is listed and not imported does not count: `pip freeze` also lists indirect
    dependencies, which do without their program.
    """
    imported_packages = set()
    for module, imported in _imports_in(claims).items():
        if imported.use.need > Need.NONE:
            imported_packages.add(provider_among(module, main.dependencies))
    for package, program in wrapped_programs().items():
        if package in imported_packages:
            main.apt.setdefault(program, main.dependencies[package].where)
    for claim in claims:
        if isinstance(claim.value, StartedProgram):
            main.apt.setdefault(claim.subject, claim.location)


def _imports_in(claims: Sequence[Claim]) -> dict[str, ImportedModule]:
    imports = {}
    for claim in claims:
        if isinstance(claim.value, ImportedModule):
            imports[claim.subject] = claim.value
    return imports


def _is_costly(name: str) -> bool:
    """Return whether a package is large, or has to be compiled."""
    return name in policy().large or is_compiled(name)


def _has_fork(main: WorkingSet, module: str) -> bool:
    """Return whether a listed repository is named after the module's package, as forks are."""
    for name, dependency in main.dependencies.items():
        is_from_git = dependency.origin is not None and dependency.origin.kind == "git"
        if is_from_git and not known_package(name):
            for original in providers(module):
                if is_compiled(original) and f"-{original}-" in f"-{name}-":
                    return True
    return False


def _add_import(
    main: WorkingSet, optional: WorkingSet, module: str, imported: ImportedModule
) -> None:
    """Add the package of an import that the main instructions do not cover."""
    use = imported.use
    in_optional_instructions = provider_among(module, optional.dependencies)
    if in_optional_instructions and use.need == Need.ALWAYS:
        main.add(optional.dependencies[in_optional_instructions])
        main.indexes |= optional.indexes
        main.hashes |= optional.hashes
        main.files_with_hashes |= optional.files_with_hashes
        return

    once_installed = provider_among(module, main.once_installed)
    known_providers = providers(module)
    if not once_installed and not known_providers:
        elsewhere = provider_among(module, main.named_elsewhere)
        if elsewhere and not imported.may_be_own:
            main.add(main.named_elsewhere[elsewhere])
        elif not imported.may_be_own and not in_optional_instructions:
            _report_unknown_import(main, module, imported)
        return

    name = once_installed or known_providers[0]
    if use.need == Need.SOMETIMES and _is_costly(name):
        cause = f"{name} was left out, because it is large or compiles and {use.why}"
        main.report(gap(name, cause, use.where, "If the code needs it, add it.", module=module))
    elif use.need == Need.SIDE and _is_costly(name):
        if name not in optional.dependencies:  # that is reported with its own line
            main.report(left_out(f"{name}, which is large or compiles: {use.why}", use.where))
    elif once_installed:
        main.add(main.once_installed[name])
    elif use.need == Need.ALWAYS or not imported.may_be_own or known_package(name):
        main.add(Dependency(name, use.where))


def _report_unknown_import(main: WorkingSet, module: str, imported: ImportedModule) -> None:
    """Report an import. Its package is never guessed, because anyone may own that name."""
    use = imported.use
    if use.need > Need.SIDE:
        cause = f"{module} is imported, and its package is not known"
        fix = "If the code needs it, add its package under `pip` or `packages`."
        main.report(gap(project_name(module), cause, use.where, fix, module=module))
    else:
        main.report(left_out(f"{module}, whose package is not known: {use.why}", use.where))


def _report_unneeded_optional_packages(
    main: WorkingSet, optional: WorkingSet, dropped: set[str]
) -> None:
    settled = {*main.dependencies, *main.conda, *dropped, "python", "torch"}
    packages: dict[str, CondaSpec | Dependency] = {**optional.conda, **optional.dependencies}
    for name, package in packages.items():
        origin = package.origin if isinstance(package, Dependency) else None
        is_own_folder = origin is not None and origin.kind == "path"
        if name not in settled and not is_own_folder:
            cause = f"{name}: it is for a side task, and no main script needs it"
            main.report(left_out(cause, package.where))


def _drop_retired(
    main: WorkingSet, imports: Mapping[str, ImportedModule], claims: Sequence[Claim]
) -> set[str]:
    """Drop the packages that no longer have a module that the code imports, and return them.

    A build would be in vain, unless the authors name a revision, which may still have the module.
    """
    dropped = set()
    for claim in claims:
        if not isinstance(claim.value, RetiredImport):
            continue
        name = claim.subject.partition(".")[0]
        dependency = main.dependencies.get(name)
        if dependency and dependency.origin and dependency.origin.rev:
            continue
        main.dependencies.pop(name, None)
        dropped.add(name)
        cause = f"{name} was left out: it no longer has {claim.subject}"
        if dependency or (name in imports and imports[name].use.need > Need.SIDE):
            main.report(gap(project_name(name), cause, claim.location, claim.value.advice))
        else:
            main.report(not_placed(cause, claim.location, claim.value.advice))
    return dropped
