"""Read a whole repository into clues."""

from dataclasses import replace

from envbuild.core.errors import Location
from envbuild.init import code, extensions, manifests, prose
from envbuild.init.clues import Clues
from envbuild.init.documents import (
    Line,
    documents,
    is_about_installing,
    lines_of,
    lines_of_script,
    links,
)
from envbuild.init.fingerprints import fingerprint
from envbuild.init.imports import add_imports
from envbuild.init.instructions import Instructions
from envbuild.init.programs import add_programs
from envbuild.init.repository import Repository
from envbuild.init.requirements import SIDE_LISTS, Requirements
from envbuild.init.usage import Need, Usage
from envbuild.knowledge.catalog.search import known_package
from envbuild.source.shell import commands_in

_SCRIPTS = r"(scripts?/|docker/)?(dockerfile|(install|setup|env|requirements)[\w-]*\.sh)"
_ENVIRONMENT = r"[\w.-]*(env|conda)[\w.-]*\.ya?ml"
_UNREAD_LISTS = r"pipfile|(uv|poetry|pdm)\.lock|pixi\.toml|conda-lock\.yml"
_NAME_ITS_SOURCE = "Name its source under `packages`, by `git` or `path`."
# In the order of trust.
_LISTS = (
    (rf"(envs?/)?{_ENVIRONMENT}", manifests.read_environment),
    (r"[\w.-]*requirements?[\w.-]*\.txt|requirements/[\w.-]+\.txt", Requirements.file),
    (r"pyproject\.toml", manifests.read_pyproject),
    (r"setup\.cfg", manifests.read_setup_cfg),
)


def _read_lists(reader: Requirements) -> None:
    repository = reader.repository
    aside = set(repository.matching(SIDE_LISTS))
    for pattern, read in _LISTS:
        for name in sorted(repository.matching(pattern), key=len):
            if not (name.startswith("envbuild.") or (name in aside and read is Requirements.file)):
                reader.try_reading(read, name)
    for name in repository.matching(_UNREAD_LISTS):
        cause = "this file is not read, so the recipe may have other packages and versions"
        reader.clues.not_placed(cause, Location(name), "Copy those that matter into the recipe.")


def _installs(line: Line) -> bool:
    return any(" install " in f"{command.text} " for command in commands_in(line.text))


def _read_notes(reader: Requirements, aside: Requirements) -> None:
    repository = reader.repository
    notes = {name: list(lines_of(repository, name)) for name in documents(repository)}
    general = [line for name in filter(is_about_installing, notes) for line in notes[name]]
    if any(line.section == "install" and _installs(line) for line in general):
        for name in [name for name in notes if not is_about_installing(name)]:
            notes[name] = [replace(line, section="aside") for line in notes[name]]
    lines = [line for each in notes.values() for line in each]
    # Where the authors have a section for it, what they install elsewhere is for something else.
    has_section = any(line.section == "install" and _installs(line) for line in lines)
    for each in notes.values():
        Instructions(reader, aside).read(
            replace(line, section="aside") if has_section and line.section == "other" else line
            for line in each
        )
    for name in sorted(repository.matching(_SCRIPTS), key=len):
        if name not in reader.seen:
            Instructions(reader, aside).read(lines_of_script(repository, name))
    for section in ("install", "other"):
        prose.read_versions(reader.clues, (line for line in lines if line.section == section))
    prose.read_lists(reader.clues, (line for line in lines if line.section == "install"))
    prose.read_versions(aside.clues, (line for line in lines if line.section == "aside"))
    linked = {target for name in notes for target in links(repository, name)}
    for name in repository.matching(rf"(.*/)?({_ENVIRONMENT}|[\w.-]*requirements?[\w.-]*\.txt)"):
        if name in linked and name not in reader.seen:
            _read_for_versions(reader, name)
        elif name.endswith(".txt") and name not in reader.seen | aside.seen:
            cause = "this list: it is for development, or for a part of the project"
            reader.clues.left_out(cause, Location(name))


def _read_for_versions(reader: Requirements, name: str) -> None:
    """A list that is only linked to tells which versions its authors had."""
    other = Requirements(reader.repository, Clues())
    other.try_reading(
        Requirements.file if name.endswith(".txt") else manifests.read_environment, name
    )
    reader.clues.fill_in(other.clues)
    listed = {**other.clues.if_imported, **other.clues.dependencies}
    reader.clues.if_imported = {**listed, **reader.clues.if_imported}


def _drop_own_names(reader: Requirements) -> None:
    """The index's package of that name is an older release, or a stranger's."""
    dependencies = reader.clues.dependencies
    for name in sorted(reader.own_names - {"python", "torch"}):
        if name in dependencies and not dependencies[name].origin and not known_package(name):
            reader.clues.left_out(f"{name}: it is this repository", dependencies.pop(name).where)


def _drop_homeless(clues: Clues) -> None:
    """Packages that the authors built themselves. The index's of that name is a stranger's."""
    for name, dependency in list(clues.dependencies.items()):
        known = known_package(name)
        if known and known.kind == "paper" and not dependency.origin:
            cause = f"{name} was left out: each paper has its own copy, and this one is not here"
            clues.gap(name, cause, dependency.where, _NAME_ITS_SOURCE)
            del clues.dependencies[name]
    for name, where in clues.local_builds.items():
        listed = clues.dependencies.get(name)
        if not (listed and listed.origin):
            taken = "the catalog's is taken in its place" if listed else "it was left out"
            cause = f"{name} was built from a folder on its author's machine, so {taken}"
            if listed:
                clues.not_placed(cause, where, _NAME_ITS_SOURCE)
            else:
                clues.gap(name, cause, where, _NAME_ITS_SOURCE)


def _remember_files(reader: Requirements) -> None:
    """Note the files that list packages, so that `make` can tell when one changes."""
    names = set(reader.seen)
    for dependency in reader.clues.dependencies.values():
        if not dependency.where.file.endswith(".py") or dependency.where.file == "setup.py":
            names.add(dependency.where.file)
    for name in sorted(names.intersection(reader.repository.files)):
        reader.clues.read_from[name] = fingerprint(reader.repository.root / name)


def _compiles_at_run_time(repository: Repository, usage: Usage) -> Location | None:
    if usage.need("triton") > Need.SIDE:
        return usage.modules["triton"].where
    built = [one for one in code.projects(repository) if one.extensions and one.folder != "."]
    for where in code.compiles_at_run_time(repository):
        is_built_ahead = any(where.file.startswith(f"{one.folder}/") for one in built)
        if where.file in usage.files and not is_built_ahead:
            return where
    return None


def survey(repository: Repository, usage: Usage, *, cpu: bool | None) -> Clues:
    """`cpu` is None when the repository's own word decides."""
    clues = Clues()
    reader, aside = Requirements(repository, clues), Requirements(repository, Clues())
    extensions.report_empty_submodules(repository, clues)
    _read_lists(reader)
    aside.seen |= reader.seen
    _read_notes(reader, aside)
    clues.fill_in(aside.clues)
    projects = code.projects(repository)
    extensions.add_projects(
        reader, projects, usage, cpu=clues.cuda == "cpu" if cpu is None else cpu
    )
    extensions.report_cmake_modules(repository, clues, projects)
    _drop_own_names(reader)
    built = {one for project in projects for one in (*project.modules, *project.packages)}
    add_imports(clues, aside.clues, usage, built, code.own_modules(repository))
    for finding in aside.clues.findings:
        if finding.code == "not-placed" and finding not in clues.findings:
            where = Location(finding.file or ".", finding.line)
            clues.left_out(f"a step of a side task: {finding.cause}", where)
    reader.apply_constraints()
    _drop_homeless(clues)
    add_programs(repository, usage, clues)
    clues.compiles_at_run_time = _compiles_at_run_time(repository, usage)
    _remember_files(reader)
    return clues
