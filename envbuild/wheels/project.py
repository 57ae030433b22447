"""What a source tree says of itself, read without running any of it."""

import ast
import configparser
import tomllib
import warnings
from contextlib import suppress
from dataclasses import dataclass
from email.parser import Parser
from pathlib import Path
from typing import Any

from envbuild.core.errors import InputError, Location

_COMPILED = frozenset({".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx", ".rs", ".f", ".f90"})


@dataclass(frozen=True)
class Project:
    backend: str
    backend_path: tuple[str, ...]
    build_requires: tuple[str, ...]
    # Empty also when `setup.py` computes them; the built wheel's own list is checked later.
    requires: tuple[str, ...]
    compiles: bool
    has_cuda: bool


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()[:1] not in ("", "#")]


def _setup_arguments(file: Path) -> dict[str, list[str]]:
    """The keyword arguments in `setup.py` that are lists of strings, named or written out."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return {}
    named = {
        target.id: node.value
        for node in nodes
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    arguments = {}
    for node in nodes:
        if isinstance(node, ast.keyword) and node.arg:
            value = named.get(node.value.id) if isinstance(node.value, ast.Name) else node.value
            if isinstance(value, ast.List | ast.Tuple):
                literals = (item.value for item in value.elts if isinstance(item, ast.Constant))
                arguments[node.arg] = [item for item in literals if isinstance(item, str)]
    return arguments


def _setup_cfg(file: Path) -> dict[str, list[str]]:
    parser = configparser.RawConfigParser()
    with suppress(configparser.Error, UnicodeError):
        parser.read(file, encoding="utf-8")
        return {name: _lines(value) for name, value in parser.items("options")}
    return {}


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


def read_project(folder: Path, name: str, where: Location | None = None) -> Project:
    if not any((folder / file).exists() for file in ("setup.py", "pyproject.toml")):
        deeper = sorted(str(path.parent.relative_to(folder)) for path in folder.glob("**/setup.py"))
        fix = f"Name its folder with `subdir: {deeper[0]}`." if deeper else "Check the address."
        raise InputError(f"{name} has neither setup.py nor pyproject.toml", fix, where)
    pyproject = _pyproject(folder / "pyproject.toml", name)
    system = pyproject.get("build-system", {})
    setup = _setup_cfg(folder / "setup.cfg") | _setup_arguments(folder / "setup.py")
    declared = pyproject.get("project", {}).get("dependencies") or setup.get("install_requires", [])
    suffixes = {path.suffix.lower() for path in folder.rglob("*")}
    return Project(
        backend=system.get("build-backend", "setuptools.build_meta:__legacy__"),
        backend_path=tuple(system.get("backend-path", ())),
        build_requires=(*system.get("requires", ()), *setup.get("setup_requires", ())),
        requires=tuple(_published_requires(folder) or declared),
        compiles=bool(suffixes & _COMPILED),
        has_cuda=".cu" in suffixes,
    )
