"""Which files a build script or a source names, read without running it."""

import ast
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from envbuild.source.checkout import is_native

_LARGEST = 4 << 20
_INCLUDE = re.compile(rb'(?m)^[ \t]*(?:#[ \t]*)?include[ \t]*["<]([^">\n]+)')
_PATH = re.compile(r"(?:-I|-L|-isystem)?([\w.*+/-]+)")
_ATTRIBUTE = re.compile(r"""attr\s*[:=]\s*["']?([\w.]+)""")


@dataclass
class Mentions:
    # Anything that may be a path.
    paths: set[str] = field(default_factory=set)
    # Dotted names, with the leading dots of a relative import.
    imports: set[str] = field(default_factory=set)


def _of_python(content: bytes) -> Mentions:
    found = Mentions()
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(content)
    except (SyntaxError, ValueError, RecursionError):  # for a Python that is newer than this one
        return _of_text(content)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            found.paths.update(_PATH.findall(node.value))
        elif isinstance(node, ast.Import):
            found.imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = "." * node.level + (f"{node.module}." if node.module else "")
            found.imports.update(package + alias.name for alias in node.names)
    return found


def _of_text(content: bytes) -> Mentions:
    text = content.decode(errors="replace")
    return Mentions(set(_PATH.findall(text)), set(_ATTRIBUTE.findall(text)))


def mentions_of(file: Path) -> Mentions:
    content = file.read_bytes() if file.stat().st_size <= _LARGEST else b""
    if is_native(file.name):
        return Mentions({path.decode(errors="replace") for path in _INCLUDE.findall(content)})
    return _of_python(content) if file.suffix == ".py" else _of_text(content)
