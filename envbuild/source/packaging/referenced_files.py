"""Find the files that a build script or a native source may refer to, without running it."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from envbuild.source.checkout import is_native
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile, read_python

# A larger file is generated, or is data.
_LARGEST_READ = 4 << 20
# This is not `CppFile`, which passes over an `#include` in a block comment. What is found here
# decides a source's hash, so finding less would make users' locks stale.
_INCLUDE = re.compile(rb'(?m)^[ \t]*(?:#[ \t]*)?include[ \t]*["<]([^">\n]+)')
_PATH = re.compile(r"(?:-I|-L|-isystem)?([\w.*+/-]+)")
# As in setup.cfg's `version = attr: package.__version__`, which imports the package.
_ATTRIBUTE = re.compile(r"""attr\s*[:=]\s*["']?([\w.]+)""")


@dataclass
class References:
    """These are the other files that one file may lead a build to."""

    # Anything that may be a path.
    paths: set[str] = field(default_factory=set)
    # Dotted names, with the leading dots of a relative import.
    imports: set[str] = field(default_factory=set)


def references_of(file: Path) -> References:
    """Return a native source's includes, a script's strings and imports, or else all words."""
    if file.stat().st_size > _LARGEST_READ:
        return References()
    if is_native(file.name):
        headers = _INCLUDE.findall(file.read_bytes())
        return References(paths={header.decode(errors="replace") for header in headers})
    # A script for a newer Python than this one does not parse, and is read as text.
    if file.suffix == ".py" and (script := read_python(file)):
        return _references_of_script(script)
    text = file.read_bytes().decode(errors="replace")
    return References(paths=set(_PATH.findall(text)), imports=set(_ATTRIBUTE.findall(text)))


def _references_of_script(script: PythonFile) -> References:
    references = References()
    for node in syntax.walk(script.tree):
        if string := syntax.string(node):
            references.paths.update(_PATH.findall(string))
        elif isinstance(node, syntax.Import):
            references.imports.update(alias.name for alias in node.names)
        elif isinstance(node, syntax.ImportFrom):
            package = "." * node.level + (f"{node.module}." if node.module else "")
            references.imports.update(package + alias.name for alias in node.names)
    return references
