"""Load what the audit knows about particular libraries. rules.yaml explains each table."""

import os
import re
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from envbuild.core.document import Fields, read_document
from envbuild.core.errors import InputError
from envbuild.core.tables import Row
from envbuild.knowledge.compat.versions import EVERY, Dotted, VersionRanges, within


class CudaLibrary(Row):
    """One of NVIDIA's libraries. torch fails on a GPU that an `essential` one lacks."""

    name: str
    essential: bool = False


class OpenedLibrary(Row):
    """A library that another one, `by`, opens from its own folder at first use."""

    by: str
    library: str


class PreloadedLibrary(Row):
    """A library that the Python code of the package `by` opens when it is imported."""

    by: str
    library: str
    torch: VersionRanges = EVERY


class UnversionedLibrary(Row):
    """A library that another one, `by`, opens by a name with no version."""

    by: str
    library: str
    unless: str
    fix: str
    torch: VersionRanges = EVERY
    cuda: VersionRanges = EVERY


class KnownSymbol(Row):
    """An undefined symbol whose cause is known."""

    symbol: str
    code: str
    cause: str
    fix: str


class DriverFunction(Row):
    """A function of the driver, with the CUDA release whose driver first has it."""

    symbol: str
    cuda: Dotted


class PtxVersion(Row):
    """A version of PTX, with the CUDA release that writes it."""

    isa: int
    cuda: Dotted


@cache
def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def library_stem(name: str) -> str:
    """Return libcudnn for libcudnn_ops.so.9, and libcudart for libcudart-1a2b3c4d.so.12."""
    return re.split(r"[-._]", name.rpartition("/")[2])[0]


class AuditRules(Row):
    """These are the audit's tables. Their patterns are a shell's, and the first match wins."""

    format: Literal["1"] = "1"
    driver: tuple[str, ...] = ()
    system: tuple[str, ...] = ()
    base: tuple[str, ...] = ()
    torch: tuple[str, ...] = ()
    cuda: tuple[CudaLibrary, ...] = ()
    opened: tuple[OpenedLibrary, ...] = ()
    unversioned: tuple[UnversionedLibrary, ...] = ()
    preloaded: tuple[PreloadedLibrary, ...] = ()
    optional: tuple[str, ...] = ()
    symbols: tuple[KnownSymbol, ...] = ()
    driver_functions: tuple[DriverFunction, ...] = ()
    ptx: tuple[PtxVersion, ...] = ()

    def is_driver(self, library: str) -> bool:
        return _matches(library, self.driver)

    def is_system(self, library: str) -> bool:
        return _matches(library, self.system)

    def is_in_base(self, library: str) -> bool:
        return _matches(library, self.system + self.base)

    def is_torch(self, library: str) -> bool:
        return _matches(library, self.torch)

    def is_optional(self, path: str) -> bool:
        return _matches(path, self.optional)

    def is_preloaded(self, library: str, package: str, torch: str) -> bool:
        """Return whether the Python code of this torch, or of `package`, opens the library."""
        for row in self.preloaded:
            is_imported = row.by == "torch" or fnmatchcase(package, row.by)
            if is_imported and fnmatchcase(library, row.library) and within(torch, row.torch):
                return True
        return False

    def cuda_library(self, name: str) -> CudaLibrary | None:
        """Return the row of the NVIDIA library with this file name, if it is one."""
        stem = library_stem(name)
        for row in self.cuda:
            if fnmatchcase(stem, row.name):
                return row
        return None

    def known_symbol(self, symbol: str) -> KnownSymbol | None:
        """Return the row that explains why this symbol is undefined, if there is one."""
        for row in self.symbols:
            if fnmatchcase(symbol, row.symbol):
                return row
        return None

    def cuda_of_ptx(self, isa: int) -> str:
        """Return the CUDA release that writes a version of PTX: as a rule, 11.8 for 78."""
        for row in self.ptx:
            if row.isa == isa:
                return row.cuda
        return f"{isa // 10 + 4}.{isa % 10}"


_TABLES = [name for name in AuditRules.model_fields if name != "format"]


def _read_rules(path: Path) -> AuditRules:
    """Read a file of rules. An error points at the line of the table that is wrong."""
    document, _ = read_document(path)
    try:
        return AuditRules.model_validate(document or {})
    except ValidationError as error:
        problem = error.errors()[0]
    place = problem["loc"]
    where = document.where
    if isinstance(document, Fields):
        for key in document:
            if place and key == place[0]:
                where = key.where
    field = ".".join(str(part) for part in place) or "the file"
    raise InputError(f"{field}: {problem['msg']}", f"The tables are {', '.join(_TABLES)}.", where)


@cache
def rules() -> AuditRules:
    """Return the rows of the files in ENVBUILD_AUDIT_RULES, followed by those of rules.yaml."""
    own_files = os.environ.get("ENVBUILD_AUDIT_RULES", "").split(os.pathsep)
    paths = [Path(name) for name in own_files if name]
    paths.append(Path(__file__).with_name("rules.yaml"))
    tables: dict[str, list[object]] = {name: [] for name in _TABLES}
    for path in paths:
        file = _read_rules(path)
        for name, rows in tables.items():
            rows += getattr(file, name)
    return AuditRules.model_validate(tables)
