"""Choose which of the projects inside a repository are built, and report what cannot be."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from envbuild.core.document import Text
from envbuild.core.errors import Location
from envbuild.init.clues import Clues
from envbuild.init.code import BuildScript, included_headers
from envbuild.init.names import names, project_name
from envbuild.init.repository import Repository
from envbuild.init.requirements import ITSELF, Requirements
from envbuild.init.usage import Need, Usage
from envbuild.knowledge.catalog.search import known_package
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.origins import Origin
from envbuild.source.imports.statements import GUARDED

_FETCH_SUBMODULES = "Run `git submodule update --init --recursive`, then `envbuild init --force`."


def _is_folder(dependency: Dependency, folder: str) -> bool:
    origin = dependency.origin
    return bool(origin and origin.kind == "path" and origin.address == folder)


def _why_needless(
    project: BuildScript,
    projects: list[BuildScript],
    repository: Repository,
    usage: Usage,
    *,
    others_are_named: bool,
) -> str | None:
    """Of an extension that no install command names."""
    use = usage.modules.get(project.name.replace("-", "_"))
    if others_are_named and use and use.why == GUARDED:
        return f"the notes do not install it, and at {use.where} {GUARDED}"
    if usage.need(*project.modules) == Need.ALWAYS:
        return None
    tree = repository.vendored_in(project.where.file)
    if tree and tree != project.folder and not usage.requires_a_file_in(tree):
        return f"it belongs to {tree}, which no main script needs"
    for other in projects:
        is_above = other.folder == "." or project.folder.startswith(f"{other.folder}/")
        if other is not project and is_above and set() < project.sources <= other.sources:
            return f"{other.where.file} compiles the same sources"
    return None


def _is_unused(project: BuildScript, repository: Repository, usage: Usage) -> bool:
    """By name too, since a module that is built in place is imported by the path to its folder."""
    if project.folder == "." or any(one.startswith(f"{project.folder}/") for one in usage.files):
        return False
    words = {*project.modules, *project.packages, posixpath.basename(project.folder)}
    named = re.compile(rf"(?m)^[^#\n]*\b({'|'.join(map(re.escape, words))})\b")
    return not any(named.search(repository.read(file)) for file in usage.files)


def _headers(repository: Repository, project: BuildScript) -> tuple[str, ...]:
    """The libraries whose headers it includes, unless the repository carries them."""
    included = included_headers(repository, project.folder)
    known = names().includes.items()
    return tuple(sorted({one for start, one in known for h in included if h.startswith(start)}))


def _has_stand_in(name: str) -> bool:
    known = known_package(name)
    return bool(known and known.kind == "shipped")


def _report_missing(
    clues: Clues, project: BuildScript, cause: str, fix: str, *, is_wanted: bool
) -> None:
    if is_wanted:
        clues.gap(project.name, cause, project.where, fix)
    else:
        clues.not_placed(cause, project.where, fix)


def _add(
    reader: Requirements,
    project: BuildScript,
    asked: list[Dependency],
    *,
    cpu: bool,
    is_wanted: bool,
) -> None:
    clues, name = reader.clues, project.name
    for line in project.requires:
        reader.package(line)
    if cpu and project.cuda_only:
        clues.dependencies.pop(name, None)  # a freeze lists it, but it is not the index's package
        cause = f"the extension {name} was left out: it builds only with CUDA"
        fix = "Give a GPU with --gpu to build it."
        if _has_stand_in(name):
            fix += f" If the authors did not change it, `{name}: any` takes envbuild's own copy."
        _report_missing(clues, project, cause, fix, is_wanted=is_wanted)
    else:
        if project.is_nameless and name in clues.dependencies:  # two folders of one name
            name = project_name(project.folder.replace("/", "-"))
        earlier = clues.dependencies.get(name)
        if earlier and earlier.origin and earlier.origin.kind == "path":
            cause = f"{name} was left out: {earlier.origin.address} has the same name"
            clues.not_placed(cause, project.where)
            return
        clues.dependencies[name] = replace(
            asked[0] if asked else Dependency(name, project.where),
            name=name,
            where=project.where,
            origin=Origin("path", Text.at(project.folder, project.where)),
            port=bool(project.extensions),
            headers=_headers(reader.repository, project) if project.extensions else (),
        )


def add_projects(
    reader: Requirements, projects: list[BuildScript], usage: Usage, *, cpu: bool
) -> None:
    clues = reader.clues
    any_named = any(
        _is_folder(d, one.folder) for d in clues.dependencies.values() for one in projects
    )
    empty = list(_empty_submodules(reader.repository))
    for project in projects:
        # An install line knew only the folder, and setup.py has the name.
        paths = [k for k, one in clues.dependencies.items() if _is_folder(one, project.folder)]
        asked = [clues.dependencies.pop(key) for key in paths]
        is_top = project.folder == "."
        is_imported = not is_top and usage.need(*project.packages) == Need.ALWAYS
        listed = clues.dependencies.get(project.name)
        is_listed = bool(asked or (listed and not listed.origin))
        # envbuild's stand-in never takes the place of a copy that the repository carries.
        is_own_copy = _has_stand_in(project.name) and not is_top
        is_named = bool(asked) or (is_own_copy and is_listed)
        is_imported |= is_own_copy and usage.need(*project.packages) > Need.NONE
        is_unused = _is_unused(project, reader.repository, usage)
        is_wanted = is_listed or not is_unused
        lacks_files = any(folder.startswith(f"{project.folder}/") for folder in empty)
        if is_top:
            reader.own_names.add(project.name)
        if is_top and not project.extensions:  # it runs from where it is
            for line in project.requires:
                reader.package(line)
        elif not (is_named or project.extensions or is_imported):
            continue
        elif lacks_files and usage.need(*project.modules, *project.packages) < Need.ALWAYS:
            cause = f"the extension {project.name} was left out: it holds an empty submodule"
            _report_missing(clues, project, cause, _FETCH_SUBMODULES, is_wanted=is_wanted)
        elif not is_named and (
            why := _why_needless(
                project, projects, reader.repository, usage, others_are_named=any_named
            )
        ):
            clues.left_out(f"the extension {project.name}: {why}", project.where)
        else:
            _add(reader, project, asked, cpu=cpu, is_wanted=is_wanted)
            if is_unused:
                added = clues.dependencies.items()
                clues.unused |= {name for name, one in added if _is_folder(one, project.folder)}
    for name, dependency in list(clues.dependencies.items()):
        if name == ITSELF:  # it has no setup.py
            del clues.dependencies[name]
        elif dependency.origin and dependency.origin.kind == "git":
            clues.dependencies[name] = replace(dependency, headers=tuple(sorted(clues.headers)))


def _empty_submodules(repository: Repository) -> Iterator[Text]:
    for file in repository.matching(r"(.*/)?\.gitmodules"):
        for line in repository.lines(file):
            path = re.fullmatch(r"path *= *(.+)", line)
            if path and repository.is_empty(folder := repository.beside(file, path[1])):
                yield Text.at(folder, line.where)


def report_empty_submodules(repository: Repository, clues: Clues) -> None:
    for folder in _empty_submodules(repository):
        clues.not_placed(f"the submodule {folder} is empty", folder.where, _FETCH_SUBMODULES)


def report_cmake_modules(repository: Repository, clues: Clues, projects: list[BuildScript]) -> None:
    for file in repository.matching(r"(.*/)?CMakeLists\.txt"):
        folder, content = posixpath.dirname(file), repository.read(file)
        module = re.search(r"(?m)^ *(?:pybind11|nanobind)_add_module\( *(\w+)", content)
        is_built = any(one.folder == "." and one.extensions for one in projects)
        if module and not (is_built or repository.project_above(file)):
            where = Location(file, content.count("\n", 0, module.start()) + 1)
            fix = f"Add `dev: true`, and build {folder or '.'} under `envbuild run`."
            clues.not_placed(f"the module {module[1]} is built by CMake alone", where, fix)
