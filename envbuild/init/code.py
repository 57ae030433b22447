"""Find, without running anything, what a repository builds."""

import ast
import posixpath
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from envbuild.core import text
from envbuild.core.document import Text
from envbuild.core.errors import Location
from envbuild.init.names import project_name
from envbuild.init.repository import Repository

_EXTENSIONS = ("CUDAExtension", "CppExtension", "Extension", "Pybind11Extension", "cythonize")
_JIT = re.compile(
    r"(?m)^[^#\n]*(cpp_extension(\.| +import\b[^#\n]*\b)load(_inline)?|torch\.compile)\b"
)
_COMPILED = (".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp")
_INCLUDE = re.compile(r"""(?m)^ *# *include *[<"]([^>"]+/[^>"]+)""")


@dataclass(frozen=True)
class BuildScript:
    """A folder with a setup.py."""

    name: str
    folder: str
    where: Location
    # The top modules of its extensions, and the packages beside its setup.py.
    modules: frozenset[str]
    packages: frozenset[str]
    # The C, C++ and CUDA files that its setup.py spells out, from the root.
    sources: frozenset[str]
    # The kinds of extension that its setup.py mentions.
    extensions: frozenset[str]
    requires: tuple[Text, ...]
    # Its setup.py gives no name, so it has that of its folder.
    is_nameless: bool

    @property
    def cuda_only(self) -> bool:
        return self.extensions == {"CUDAExtension"}


def parse_python(content: str) -> ast.Module | None:
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(content)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _last_name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def _project(repository: Repository, file: str) -> BuildScript | None:
    tree = parse_python(repository.read(file))
    nodes = list(ast.walk(tree)) if tree else []
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    setup = next((call for call in calls if _last_name(call.func) == "setup"), None)
    if setup is None:
        return None
    assigned = {
        _last_name(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)
    }

    def strings(node: ast.AST | None) -> list[Text]:
        value = assigned.get(node.id) if isinstance(node, ast.Name) else node
        parts = value.elts if isinstance(value, ast.List | ast.Tuple) else [value]
        constants = (part for part in parts if isinstance(part, ast.Constant))
        return [
            Text.at(one.value, Location(file, one.lineno))
            for one in constants
            if isinstance(one.value, str)
        ]

    def argument(call: ast.Call, name: str) -> list[Text]:
        return strings(next((one.value for one in call.keywords if one.arg == name), None))

    folder = posixpath.dirname(file) or "."
    fallback = (repository.root / folder).resolve().name
    name = next(iter(argument(setup, "name")), fallback)
    built = (call for call in calls if _last_name(call.func) in _EXTENSIONS)
    named = (argument(call, "name") or strings(next(iter(call.args), None)) for call in built)
    modules = (module for each in named for module in each)
    inner = re.escape(posixpath.dirname(file) and f"{folder}/") + r"(src/)?\w+/__init__\.py"
    constants = (node.value for node in nodes if isinstance(node, ast.Constant))
    sources = (one for one in constants if isinstance(one, str) and one.endswith(_COMPILED))
    return BuildScript(
        project_name(name),
        folder,
        Location(file, setup.lineno),
        frozenset({name.replace("-", "_"), *(module.partition(".")[0] for module in modules)}),
        frozenset(one.split("/")[-2] for one in repository.matching(inner)),
        frozenset(repository.beside(file, one) for one in sources),
        frozenset(map(_last_name, nodes)).intersection(_EXTENSIONS),
        tuple(argument(setup, "install_requires")),
        not argument(setup, "name"),
    )


def projects(repository: Repository) -> list[BuildScript]:
    found = (_project(repository, file) for file in repository.matching(r"(.*/)?setup\.py"))
    return list(filter(None, found))


def compiles_at_run_time(repository: Repository) -> Iterator[Location]:
    for file in repository.matching(r".*\.py"):
        content = repository.read(file)
        if found := ("cpp_extension" in content or ".compile" in content) and _JIT.search(content):
            yield Location(file, content.count("\n", 0, found.start()) + 1)


def included_headers(repository: Repository, folder: str) -> set[str]:
    """Those of the sources in this folder, less those that the repository has a file for."""
    files = list(text.walk(repository.root, _COMPILED))
    present = {file.name for file in files} | {file.rpartition("/")[2] for file in repository.files}
    own = (file for file in files if file.is_relative_to(repository.root / folder))
    included = {header for file in own for header in _INCLUDE.findall(text.read(file).text)}
    return {header for header in included if posixpath.basename(header) not in present}


def own_modules(repository: Repository) -> set[str]:
    """Every name that a changed `sys.path` could find in the repository."""
    files = repository.matching(r".*\.py")
    return {part for file in files for part in file.removesuffix(".py").split("/")}
