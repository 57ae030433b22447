"""Read names.yaml. Unlike `python`, this needs no catalog, so steps after the lock may use it."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal

from envbuild.core.document import read_document
from envbuild.core.tables import Row, parse_row


class Library(Row):
    """A C or C++ library has these names, and these packages provide it."""

    section = "libraries"
    title: str
    # Regular expressions for a whole name: of its headers, of NAME in `-lNAME` and `libNAME.so`,
    # and of its CMake package.
    header: str = ""
    link: str = ""
    cmake: str = ""
    # conda-forge's package for compiling and linking.
    conda: str
    # conda-forge's package for compiling alone. It is given only where the package is small
    # enough to add to a recipe on no more evidence than an #include.
    conda_headers: str = ""
    # Debian 12's packages for building and for running. A library whose file name holds its
    # version has no `apt`.
    dev: str
    apt: str = ""
    # Other Debian packages that READMEs install for the same two purposes.
    other_dev: tuple[str, ...] = ()
    other_apt: tuple[str, ...] = ()


class NameTable(Row):
    """These are the sections of names.yaml, whose comments describe them."""

    section = "names.yaml"
    format: Literal["1"]
    plain: frozenset[str]
    modules: dict[str, str]
    same_module: dict[str, tuple[str, ...]]
    retired: dict[str, str]
    build_imports: dict[str, str]
    renamed: dict[str, str]
    on_conda_forge: dict[str, str]
    published: dict[str, str]
    programs: dict[str, str]
    libraries: tuple[Library, ...]


@cache
def name_table() -> NameTable:
    """Return the shipped table of names."""
    document, _ = read_document(Path(__file__).with_name("names.yaml"))
    return parse_row(NameTable, document)


def build_imports() -> Mapping[str, str]:
    """Return the modules that a setup.py often imports undeclared, each with its requirement."""
    return name_table().build_imports
