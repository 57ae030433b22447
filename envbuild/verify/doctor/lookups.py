"""Look a word of a message up in what envbuild knows, so that one signature covers a whole kind.

Each lookup takes the words that a phrase caught. It returns more words for the signature's `cause`
and `fix`, or None if it does not know the thing that the message names.
"""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from envbuild.core.document import read_document
from envbuild.core.tables import Row, parse_row
from envbuild.knowledge.catalog.search import known_packages
from envbuild.verify.doctor.phrases import Words


class Library(Row):
    section = "libraries"
    title: str
    # Patterns for its headers, for NAME in `-lNAME` and `libNAME.so`, and for its CMake package.
    header: str = ""
    link: str = ""
    cmake: str = ""
    conda: str
    # Debian's packages for building with it, and for running with it.
    dev: str
    apt: str = ""


class _Known(Row):
    section = "known.yaml"
    format: Literal["1"]
    libraries: tuple[Library, ...]
    includes: dict[str, str]
    modules: dict[str, str]


@cache
def known() -> _Known:
    return parse_row(_Known, read_document(Path(__file__).with_name("known.yaml"))[0])


def _library(words: Words) -> Words | None:
    column = next(name for name in ("header", "link", "cmake") if name in words)
    for row in known().libraries:
        if re.fullmatch(getattr(row, column), words[column], re.IGNORECASE):
            return row.model_dump(include={"title", "conda", "dev", "apt"})
    return None


def _runtime_library(words: Words) -> Words | None:
    found = _library(words)
    return found if found and found["apt"] else None


def debian_package_with(shared_library: str) -> str | None:
    """For a file name such as libSM.so.6."""
    found = _runtime_library({"link": shared_library.removeprefix("lib").partition(".so")[0]})
    return found["apt"] if found else None


def _cpp_name(words: Words) -> str:
    return "::".join(words[key] for key in ("namespace", "name") if key in words)


def _ported_include(words: Words) -> Words | None:
    from envbuild.port.rules import shipped_rules

    name = _cpp_name(words)
    for rule in shipped_rules().includes:
        if rule.expression.fullmatch(name):
            return {"name": name, "header": rule.header}
    return None


def _include(words: Words) -> Words | None:
    name = _cpp_name(words)
    for header, names in known().includes.items():
        if re.fullmatch(names, name):
            return {"name": name, "header": header}
    return None


def _removed(words: Words) -> Words | None:
    from envbuild.port.api_breaks.fixes import cause_of, fix_of
    from envbuild.port.api_breaks.table import shipped_breaks

    name = ".".join(words[key] for key in ("module", "name") if key in words)
    if keyword := words.get("keyword"):
        called = words.get("function", "").removesuffix(".__init__").rpartition(".")[2]
        rows = [
            row
            for row in shipped_breaks()
            if keyword in (row.keyword, row.lacks) and row.name.endswith(f".{called}")
        ]
    else:
        # Python names only the first missing part of `a.b.c`, so a row may go further.
        rows = [row for row in shipped_breaks() if row.name == name and not row.is_about_calls]
        inside = (row for row in shipped_breaks() if row.name.startswith(f"{name}."))
        rows = rows or [row for row in inside if "name" not in words and "." in name]
    for row in rows[:1]:
        said = {"break": cause_of(row, row.name), "advice": fix_of(row)}
        return said | {"package": row.package, "since": row.since}
    return None


def _catalog_entry(words: Words) -> Words | None:
    top = words["module"].partition(".")[0]
    names = sorted(
        entry.name
        for entry in known_packages().values()
        if top in (module.partition(".")[0] for module in entry.modules)
    )
    # Of opencv-python and opencv-contrib-python, the plainest.
    return {"package": min(names, key=len)} if names else None


def _pip_package(words: Words) -> Words | None:
    package = known().modules.get(words["module"])
    return {"package": package} if package else None


class Lookup(NamedTuple):
    find: Callable[[Words], Words | None]
    # A phrase must catch one of these words.
    takes: tuple[str, ...]
    gives: tuple[str, ...]


LOOKUPS = {
    "library": Lookup(_library, ("header", "link", "cmake"), ("title", "conda", "dev")),
    "runtime-library": Lookup(_runtime_library, ("link",), ("title", "apt")),
    "ported-include": Lookup(_ported_include, ("name",), ("header",)),
    "include": Lookup(_include, ("name",), ("header",)),
    "removed": Lookup(_removed, ("module", "keyword"), ("break", "advice", "package", "since")),
    "catalog": Lookup(_catalog_entry, ("module",), ("package",)),
    "pip": Lookup(_pip_package, ("module",), ("package",)),
}
