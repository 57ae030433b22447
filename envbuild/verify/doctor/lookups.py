"""Look a word of a message up in what envbuild knows, so that one signature covers a whole kind.

Each lookup takes the words that a phrase caught. It returns more words for the signature's `cause`
and `fix`, or None if it does not know the thing that the message names.
"""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from envbuild.core.document import read_document
from envbuild.core.tables import Row, parse_row
from envbuild.knowledge.catalog.search import known_packages
from envbuild.knowledge.names.native import NameKind, find_library
from envbuild.knowledge.names.table import name_table
from envbuild.verify.doctor.phrases import Words

# `port` is imported where it is used, because it is slow to load and few logs need it.
if TYPE_CHECKING:
    from envbuild.port.api_breaks.table import Break


class _StandardHeaders(Row):
    """This is the content of std_headers.yaml."""

    section = "std_headers.yaml"
    format: Literal["1"]
    includes: dict[str, str]


@cache
def _standard_headers() -> dict[str, str]:
    document, _ = read_document(Path(__file__).with_name(_StandardHeaders.section))
    return parse_row(_StandardHeaders, document).includes


def _library(words: Words) -> Words | None:
    """Find the packages of a C or C++ library, by its header, link name or CMake package."""
    kind = next(kind for kind in get_args(NameKind) if kind in words)
    library = find_library(kind, words[kind])
    if library is None:
        return None
    return {"title": library.title, "conda": library.conda, "dev": library.dev, "apt": library.apt}


def _runtime_library(words: Words) -> Words | None:
    """Find a library as `_library` does, but only if Debian has a package for running with it."""
    library = _library(words)
    return library if library and library["apt"] else None


def _cpp_name(words: Words) -> str:
    return "::".join(words[key] for key in ("namespace", "name") if key in words)


def _ported_include(words: Words) -> Words | None:
    """Find the header of a C++ name, among those that `port` adds by itself."""
    from envbuild.port.rules import shipped_rules

    name = _cpp_name(words)
    for rule in shipped_rules().includes:
        if rule.expression.fullmatch(name):
            return {"name": name, "header": rule.header}
    return None


def _standard_include(words: Words) -> Words | None:
    """Find the header of a name in C++'s standard library."""
    name = _cpp_name(words)
    for header, pattern in _standard_headers().items():
        if re.fullmatch(pattern, name):
            return {"name": name, "header": header}
    return None


def _removed(words: Words) -> Words | None:
    """Find the release in which a package removed a name, or a function's argument."""
    from envbuild.port.api_breaks.fixes import cause_of, fix_of

    rows = _breaks_of_keyword(words) if words.get("keyword") else _breaks_of_name(words)
    if not rows:
        return None
    row = rows[0]
    return {
        "break": cause_of(row, row.name),
        "advice": fix_of(row),
        "package": row.package,
        "since": row.since,
    }


def _breaks_of_keyword(words: Words) -> "list[Break]":
    from envbuild.port.api_breaks.table import shipped_breaks

    function = words.get("function", "").removesuffix(".__init__").rpartition(".")[2]
    rows = [row for row in shipped_breaks() if row.name.endswith(f".{function}")]
    return [row for row in rows if words["keyword"] in (row.keyword, row.lacks)]


def _breaks_of_name(words: Words) -> "list[Break]":
    from envbuild.port.api_breaks.table import shipped_breaks

    name = ".".join(words[key] for key in ("module", "name") if key in words)
    exact = [row for row in shipped_breaks() if row.name == name and not row.is_about_calls]
    is_submodule = "name" not in words and "." in name
    if exact or not is_submodule:
        return exact
    # Python names only the first missing part of `a.b.c`, so a row may go further.
    return [row for row in shipped_breaks() if row.name.startswith(f"{name}.")]


def _catalog_entry(words: Words) -> Words | None:
    """Find the library in the catalog that holds a module."""
    top = words["module"].partition(".")[0]
    names = []
    for entry in known_packages().values():
        if any(module.partition(".")[0] == top for module in entry.modules):
            names.append(entry.name)
    # Of opencv-python and opencv-contrib-python, the plainest.
    return {"package": min(sorted(names), key=len)} if names else None


def _pip_package(words: Words) -> Words | None:
    """Find the package of a module that is not named like it, such as pillow for PIL."""
    package = name_table().modules.get(words["module"])
    return {"package": package} if package else None


class Lookup(NamedTuple):
    """A signature's `lookup` names one of these."""

    find: Callable[[Words], Words | None]
    # A phrase must catch one of these words.
    takes: tuple[str, ...]
    # The cause and the fix may then use these.
    gives: tuple[str, ...]


LOOKUPS = {
    "library": Lookup(_library, ("header", "link", "cmake"), ("title", "conda", "dev")),
    "runtime-library": Lookup(_runtime_library, ("link",), ("title", "apt")),
    "ported-include": Lookup(_ported_include, ("name",), ("header",)),
    "include": Lookup(_standard_include, ("name",), ("header",)),
    "removed": Lookup(_removed, ("module", "keyword"), ("break", "advice", "package", "since")),
    "catalog": Lookup(_catalog_entry, ("module",), ("package",)),
    "pip": Lookup(_pip_package, ("module",), ("package",)),
}
