"""What a source tree says of itself, read without running any of it."""

import ast
import configparser
import os
import re
import tomllib
import warnings
from contextlib import suppress
from dataclasses import dataclass
from email.parser import Parser
from pathlib import Path
from typing import Any

from envbuild.core.errors import InputError, Location
from envbuild.core.text import read
from envbuild.source.checkout import COMPILED

_SETUP_FILES = ("setup.py", "setup.cfg", "pyproject.toml")
# Modules that a setup.py imports undeclared, because its authors' environment had them.
_IMPORTED = {
    b"pkg_resources": "setuptools<80",
    b"Cython": "cython",
    b"packaging": "packaging",
    b"psutil": "psutil",
    b"pybind11": "pybind11",
    b"yaml": "pyyaml",
}
# What a build needs and seldom declares, and how its setup files give that away.
_UNDECLARED = {
    **{need: rb"(?m)^\s*(from|import) %b\b" % module for module, need in _IMPORTED.items()},
    "cmake": rb"""scikit_build_core|skbuild|[\[(]\s*["']cmake["']""",
}
_EXTENSION = re.compile(rb"""ext_modules|add_extension|\.(c|cc|cpp|cxx|cu|pyx|f90)["']""")
_REQUIREMENTS_FILE = re.compile(r"[\w./-]+\.(txt|in|pip)")


@dataclass(frozen=True)
class PackageMetadata:
    backend: str
    backend_path: tuple[str, ...]
    build_requires: tuple[str, ...]
    # Empty also when `setup.py` computes them; the built wheel's own list is checked later.
    requires: tuple[str, ...]
    compiles: bool
    has_cuda: bool
    # Whether its setup files ask for something to be compiled.
    declares_extension: bool = False
    # Whether its setup files or its modules have the name that it was asked for by.
    bears_name: bool = True


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()[:1] not in ("", "#")]


def _listed_in(file: Path, depth: int = 4) -> list[str]:
    """The lines of a requirements file, with those of the files that it includes."""
    lines = _lines(read(file).text) if depth and file.is_file() else []
    found = []
    for line in (re.sub(r"\s+#.*", "", line) for line in lines):
        included = re.fullmatch(r"(?:-r|--requirement)[ =]*(\S+)", line)
        found += _listed_in(file.parent / included[1], depth - 1) if included else [line]
    return found


def _texts(node: ast.AST) -> list[str]:
    constants = (one.value for one in ast.walk(node) if isinstance(one, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


def _sources_of_names(nodes: list[ast.AST]) -> dict[str, list[ast.AST]]:
    """For each name in a script, the code that gives it its value."""
    sources: dict[str, list[ast.AST]] = {}
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            sources.setdefault(node.name, []).append(node)
        elif isinstance(node, ast.Assign):
            for target in (one for one in node.targets if isinstance(one, ast.Name)):
                sources.setdefault(target.id, []).append(node.value)
        elif isinstance(node, ast.With):  # every `open` tends to be called f
            assigns = (one for one in ast.walk(node) if isinstance(one, ast.Assign))
            for first in (one.targets[0] for one in assigns):
                if isinstance(first, ast.Name):
                    sources.setdefault(first.id, []).extend(i.context_expr for i in node.items)
    return sources


def _files_behind(value: ast.AST, sources: dict[str, list[ast.AST]], folder: Path) -> list[Path]:
    """The lists of requirements that a value is read from. A call's own argument wins."""
    level, seen = [value], set[str]()
    while level:
        texts = [text for node in level for text in _texts(node)]
        folders = [folder, *(folder / text for text in texts if text.isidentifier())]
        paths = (
            one / text for text in texts if _REQUIREMENTS_FILE.fullmatch(text) for one in folders
        )
        if files := [path for path in paths if path.is_file()]:
            return files
        names = {one.id for node in level for one in ast.walk(node) if isinstance(one, ast.Name)}
        level = [node for name in sorted(names - seen) for node in sources.get(name, ())]
        seen |= names
    return []


def _setup_arguments(file: Path) -> dict[str, list[str]]:
    """The requirements in `setup.py`: written out, under a name, or read from a file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return {}
    sources, arguments = _sources_of_names(nodes), {}
    for node in nodes:
        if isinstance(node, ast.keyword) and node.arg in ("install_requires", "setup_requires"):
            named = sources.get(node.value.id, ()) if isinstance(node.value, ast.Name) else ()
            lists = (one for one in (node.value, *named) if isinstance(one, ast.List | ast.Tuple))
            items = (item for one in list(lists)[-1:] for item in one.elts)
            written = [
                text for one in items if isinstance(one, ast.Constant) for text in _texts(one)
            ]
            files = [] if written else _files_behind(node.value, sources, file.parent)
            arguments[node.arg] = written + [line for one in files for line in _listed_in(one)]
    return arguments


def _setup_cfg(file: Path) -> dict[str, list[str]]:
    def lines(value: str) -> list[str]:
        if not value.startswith("file:"):
            return _lines(value)
        names = value.removeprefix("file:").split(",")
        return [line for name in names for line in _listed_in(file.parent / name.strip())]

    parser = configparser.RawConfigParser()
    with suppress(configparser.Error, UnicodeError):
        parser.read(file, encoding="utf-8")
        return {name: lines(value.strip()) for name, value in parser.items("options")}
    return {}


def _dependencies(pyproject: dict[str, Any], folder: Path) -> list[str]:
    dynamic = pyproject.get("tool", {}).get("setuptools", {}).get("dynamic", {})
    names = dynamic.get("dependencies", {}).get("file", [])
    files = [names] if isinstance(names, str) else names
    listed = [line for name in files for line in _listed_in(folder / name)]
    return list(pyproject.get("project", {}).get("dependencies") or listed)


def setup_text(folder: Path) -> bytes:
    return b"".join(
        (folder / name).read_bytes() for name in _SETUP_FILES if (folder / name).is_file()
    )


def can_stay_editable(folder: Path) -> bool:
    """Other backends than setuptools read the Python, and compiling at import means editing it."""
    text = setup_text(folder)
    if re.search(rb"""build-backend\s*=\s*["'](?!setuptools)""", text):
        return False
    scripts = (path for pattern in ("*/*.py", "*/*/*.py") for path in folder.glob(pattern))
    return b"ext_modules" in text or not any(
        path.name != "setup.py" and path.is_file() and b"cpp_extension" in path.read_bytes()
        for path in scripts
    )


def _published_requires(folder: Path) -> list[str]:
    """An sdist records what its `setup.py` computed."""
    if not (folder / "PKG-INFO").exists():
        return []
    metadata = Parser().parsestr((folder / "PKG-INFO").read_text(errors="replace"))
    if requires := metadata.get_all("Requires-Dist"):
        return list(map(str, requires))
    for file in sorted(folder.glob("**/*.egg-info/requires.txt")):
        return _lines(("\n" + file.read_text(errors="replace")).partition("\n[")[0])
    return []


def _pyproject(file: Path, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text("utf-8-sig")) if file.exists() else {}
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        where = Location(f"{name}/pyproject.toml")
        raise InputError(f"it is not valid TOML: {error}", "Correct the file.", where) from None


def _is_others(folder: Path) -> bool:
    """Whether each .cu file lies below another setup.py, in a folder that this one never names."""
    text = setup_text(folder)
    inner = [path.parent for path in folder.glob("*/**/setup.py")]
    inner = [path for path in inner if os.fsencode(path.name) not in text]
    return all(any(map(path.is_relative_to, inner)) for path in folder.rglob("*.cu"))


def _bears_name(folder: Path, name: str) -> bool:
    modules = " ".join(path.stem for path in (*folder.glob("*"), *folder.glob("src/*")))
    spelling = re.sub(rb"[-_.]+", b"[-_.]?", name.encode())
    words = setup_text(folder) + b" " + os.fsencode(modules)
    return bool(re.search(rb"(?i)(?<![a-z0-9])" + spelling + rb"(?![a-z0-9])", words))


def read_project(folder: Path, name: str, where: Location | None = None) -> PackageMetadata:
    if not any((folder / file).exists() for file in ("setup.py", "pyproject.toml")):
        deeper = sorted(str(path.parent.relative_to(folder)) for path in folder.glob("**/setup.py"))
        fix = f"Name its folder with `subdir: {deeper[0]}`." if deeper else "Check the address."
        raise InputError(f"{name} has neither setup.py nor pyproject.toml", fix, where)
    pyproject = _pyproject(folder / "pyproject.toml", name)
    system = pyproject.get("build-system", {})
    setup = _setup_cfg(folder / "setup.cfg") | _setup_arguments(folder / "setup.py")
    declared = _dependencies(pyproject, folder) or setup.get("install_requires", [])
    suffixes = {path.suffix.lower() for path in folder.rglob("*")}
    # Its sources may lie above it; and CUDA code below it may be another package's.
    text = setup_text(folder)
    names_cuda = re.search(rb"""\.\./[^"']*\.cu["']""", text)
    if uses_cmake := (cmake := folder / "CMakeLists.txt").is_file():
        names_cuda = names_cuda or re.search(rb"(?m)^[^#\n]*\.\./\S*\.cu\b", cmake.read_bytes())
    unsaid = [need for need, sign in _UNDECLARED.items() if re.search(sign, text)]
    return PackageMetadata(
        backend=system.get("build-backend", "setuptools.build_meta:__legacy__"),
        backend_path=tuple(system.get("backend-path", ())),
        build_requires=(*system.get("requires", ()), *setup.get("setup_requires", ()), *unsaid),
        requires=tuple(_published_requires(folder) or declared),
        compiles=bool(suffixes & COMPILED) or b"ext_modules" in text or uses_cmake,
        declares_extension=bool(suffixes & COMPILED and _EXTENSION.search(text)) or uses_cmake,
        has_cuda=bool(names_cuda) or (".cu" in suffixes and not _is_others(folder)),
        bears_name=_bears_name(folder, name),
    )
