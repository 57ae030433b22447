"""Read the projects inside a repository: its setup scripts, submodules and CMake modules."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from envbuild.core import text
from envbuild.core.errors import Location
from envbuild.init.claims import (
    BuildableProject,
    Claim,
    CMakeModule,
    OwnName,
    UnfetchedSubmodule,
    Wanted,
)
from envbuild.init.readers.requirements import requirement_claims
from envbuild.init.repository import Repository
from envbuild.init.submodules import empty_submodules
from envbuild.init.subprojects import (
    Subproject,
    is_out_of_reach,
    is_unused,
    subproject_in,
    subprojects_of,
)
from envbuild.knowledge.names.native import conda_headers_for_include
from envbuild.source.cpp.file import CppFile
from envbuild.source.imports.reasons import Reason

_NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp")
_CMAKE_MODULE = re.compile(r"(?m)^ *(?:pybind11|nanobind)_add_module\( *(\w+)")


def read_empty_submodules(repository: Repository, earlier: Sequence[Claim]) -> Iterator[Claim]:
    """Claim each git submodule that has not been fetched."""
    for submodule in empty_submodules(repository):
        commit = submodule.origin.rev if submodule.origin else None
        yield Claim(submodule.folder, UnfetchedSubmodule(commit), submodule.where)


def read_setup_scripts(repository: Repository, earlier: Sequence[Claim]) -> Iterator[Claim]:
    """Claim each folder with a setup.py, with how much the scripts need what it builds."""
    projects = dict(subprojects_of(repository))
    for folder in _installed_folders(earlier):  # git may ignore one, which hides it from the walk
        if project := subproject_in(repository, folder):
            projects.setdefault(folder, project)
    headers = _headers_by_folder(repository, projects)
    above_empty_submodules: set[str] = set()
    for submodule in empty_submodules(repository):
        above_empty_submodules.update(map(str, PurePosixPath(submodule.folder).parents[:-1]))

    usage = repository.usage
    for folder, project in projects.items():
        if project.is_root:
            yield Claim(project.name, OwnName(), project.where)
        requirements: list[Claim] = []
        for line in project.requires:
            requirements += requirement_claims(repository, line)
        use = usage.modules.get(project.name.replace("-", "_"))
        value = BuildableProject(
            project,
            requirements=tuple(requirements),
            headers=tuple(sorted(headers.get(folder, ()))),
            need_of_modules=usage.need(*project.modules),
            need_of_packages=usage.need(*project.packages),
            is_unused=is_unused(repository, project),
            has_empty_submodule=folder in above_empty_submodules,
            guarded_import=use.where if use and use.reason is Reason.GUARDED else None,
            why_needless=_why_needless(repository, project, projects),
        )
        yield Claim(project.name, value, project.where)


def read_cmake_modules(repository: Repository, earlier: Sequence[Claim]) -> Iterator[Claim]:
    """Claim the Python modules that CMake builds, unless a setup.py above them may run it."""
    root_project = subprojects_of(repository).get(".")
    if root_project and root_project.extensions:
        return
    for file in repository.matching(r"(.*/)?CMakeLists\.txt"):
        content = repository.read(file)
        module = _CMAKE_MODULE.search(content)
        if module and not repository.is_in_subproject(file):
            where = Location(file, content.count("\n", 0, module.start()) + 1)
            yield Claim(module[1], CMakeModule(posixpath.dirname(file) or "."), where)


def _installed_folders(claims: Sequence[Claim]) -> Iterator[str]:
    for claim in claims:
        origin = claim.value.dependency.origin if isinstance(claim.value, Wanted) else None
        if origin and origin.kind == "path":
            yield str(origin.address)


def _why_needless(
    repository: Repository, project: Subproject, projects: dict[str, Subproject]
) -> str | None:
    """Say why the repository can do without building a project, if it can."""
    vendored = repository.checkout.vendored_in(project.where.file)
    if vendored not in (None, project.folder) and vendored not in repository.usage.required_folders:
        return f"it belongs to {vendored}, which no main script needs"
    for folder in reversed(PurePosixPath(project.folder).parents):
        outer = projects.get(str(folder))
        if outer and project.sources and project.sources <= outer.sources:
            return f"{outer.where.file} compiles the same sources"
    if is_out_of_reach(repository, project):
        return "no code outside its own folder mentions it"
    return None


def _headers_by_folder(
    repository: Repository, projects: dict[str, Subproject]
) -> dict[str, set[str]]:
    """Find the conda packages of the headers that each extension includes.

    A header does not count if the repository has a file of its name, as it has for a vendored glm.
    """
    headers: dict[str, set[str]] = {}
    for folder, project in projects.items():
        if project.extensions:
            headers[folder] = set()
    if not headers:
        return headers

    sources = repository.checkout.names(_NATIVE_SUFFIXES)
    own_names = {posixpath.basename(name) for name in [*sources, *repository.files]}
    for source in sources:
        folders = [str(above) for above in PurePosixPath(source).parents if str(above) in headers]
        if not folders:
            continue
        for include in CppFile(text.read(repository.root / source).text).includes:
            if "/" not in include.header or posixpath.basename(include.header) in own_names:
                continue
            if package := conda_headers_for_include(include.header):
                for folder in folders:
                    headers[folder].add(package)
    return headers
