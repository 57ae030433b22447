"""The folders of a repository that have a setup.py, and whether any script mentions them."""

import posixpath
import re
from dataclasses import dataclass
from functools import lru_cache

from envbuild.core.document import Text
from envbuild.core.errors import Location
from envbuild.init.naming import project_name
from envbuild.init.repository import Repository
from envbuild.source.packaging.setup_py import read_setup_py

FETCH_SUBMODULES = "Run `git submodule update --init --recursive`, then `envbuild init --force`."
_TEST_FILE = re.compile(r"(^|[/_])tests?[/_.]")


@dataclass(frozen=True)
class Subproject:
    """A folder with a setup.py. The root is one too, with the folder "."."""

    name: str
    # Its setup.py gives no name, so it has that of its folder.
    is_nameless: bool
    folder: str
    # The call of setup().
    where: Location
    # The top modules of its extensions, and the Python packages beside its setup.py.
    modules: frozenset[str]
    packages: frozenset[str]
    # The C, C++ and CUDA files that its setup.py spells out, from the root.
    sources: frozenset[str]
    # The kinds of extension that its setup.py mentions, such as "CUDAExtension".
    extensions: frozenset[str]
    requires: tuple[Text, ...]

    @property
    def is_root(self) -> bool:
        """Return whether this is the repository itself."""
        return self.folder == "."

    @property
    def needs_cuda(self) -> bool:
        """Return whether it has only CUDA extensions, so that it cannot be built for a CPU."""
        return self.extensions == {"CUDAExtension"}


@lru_cache(maxsize=1)  # several readers ask
def subprojects_of(repository: Repository) -> dict[str, Subproject]:
    """Read every setup.py, and return the projects by their folder, the shallowest first."""
    projects = {}
    for file in repository.matching(r"(.*/)?setup\.py"):
        if project := subproject_in(repository, posixpath.dirname(file) or "."):
            projects[project.folder] = project
    return projects


def subproject_in(repository: Repository, folder: str) -> Subproject | None:
    """Read the project in a folder, or return None if no setup.py there calls setup()."""
    declared = read_setup_py(posixpath.normpath(f"{folder}/setup.py"), repository.read_if_there)
    if declared.setup_call is None:
        return None
    name = declared.name or (repository.root / folder).resolve().name
    modules = {module.partition(".")[0] for module in declared.extension_modules}
    return Subproject(
        name=project_name(name),
        is_nameless=not declared.name,
        folder=folder,
        where=declared.setup_call,
        modules=frozenset({name.replace("-", "_"), *modules}),
        packages=frozenset(_python_packages_in(repository, folder)),
        sources=declared.native_sources,
        extensions=declared.extension_kinds,
        requires=declared.requires,
    )


def is_unused(repository: Repository, project: Subproject) -> bool:
    """Return whether no script reaches a project's files, or mentions it by any of its names.

    Mentions count because a module that is built in place is imported by the path to its folder.
    """
    if project.is_root or project.folder in repository.usage.reached_folders:
        return False
    words = _words_in_reached_code(repository)
    return words.isdisjoint(
        {*project.modules, *project.packages, posixpath.basename(project.folder)}
    )


def is_out_of_reach(repository: Repository, project: Subproject) -> bool:
    """Return whether not even a file that is loaded by a computed name can lead to a project.

    Tests do not count. A repository whose scripts import nothing gives no ground to judge by.
    """
    if not repository.usage.modules or not is_unused(repository, project):
        return False
    names = {*project.modules, *project.packages, posixpath.basename(project.folder)}
    for file in repository.usage.unreached_files:
        is_test = _TEST_FILE.search(file) is not None
        if not is_test and not file.startswith(f"{project.folder}/"):
            code = repository.read_if_there(file) or ""
            if any(name in code for name in names):
                return False
    return True


@lru_cache(maxsize=1)  # it is asked for each project
def _words_in_reached_code(repository: Repository) -> set[str]:
    """Return the identifiers outside comments, and longer words such as a folder's "emd-1.0"."""
    words: set[str] = set()
    for file in repository.usage.reached_files:
        code = re.sub(r"#.*", "", repository.read_if_there(file) or "")
        for pattern in (r"\w+", r"[\w-]+", r"[\w.-]+"):
            words.update(re.findall(pattern, code))
    return words


def _python_packages_in(repository: Repository, folder: str) -> set[str]:
    """Return the packages that lie directly in a folder, or in its `src`."""
    packages = set()
    top = "" if folder == "." else folder
    for parent in (top, posixpath.join(top, "src")):
        for entry in repository.checkout.entries(parent).values():
            if (
                re.fullmatch(r"\w+", entry.basename)
                and f"{entry.name}/__init__.py" in repository.files
            ):
                packages.add(entry.basename)
    return packages
