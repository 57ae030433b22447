"""The rows of rules.yaml, after those of the files in ENVBUILD_AUDIT_RULES."""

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
    name: str
    essential: bool = False


class Opened(Row):
    by: str
    library: str


class Preloaded(Row):
    by: str
    library: str
    torch: VersionRanges = EVERY


class Unversioned(Row):
    by: str
    library: str
    unless: str
    fix: str
    torch: VersionRanges = EVERY
    cuda: VersionRanges = EVERY


class KnownSymbol(Row):
    symbol: str
    code: str
    cause: str
    fix: str


class DriverFunction(Row):
    symbol: str
    cuda: Dotted


class PtxVersion(Row):
    isa: int
    cuda: Dotted


@cache
def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def library_stem(name: str) -> str:
    """libcudnn for libcudnn_ops.so.9, and libcudart for a wheel's libcudart-1a2b3c4d.so.12."""
    return re.split(r"[-._]", name.rpartition("/")[2])[0]


class AuditRules(Row):
    format: Literal["1"] = "1"
    driver: tuple[str, ...] = ()
    system: tuple[str, ...] = ()
    base: tuple[str, ...] = ()
    torch: tuple[str, ...] = ()
    cuda: tuple[CudaLibrary, ...] = ()
    opened: tuple[Opened, ...] = ()
    unversioned: tuple[Unversioned, ...] = ()
    preloaded: tuple[Preloaded, ...] = ()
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
        return any(
            (row.by == "torch" or fnmatchcase(package, row.by))
            and fnmatchcase(library, row.library)
            and within(torch, row.torch)
            for row in self.preloaded
        )

    def cuda_library(self, name: str) -> CudaLibrary | None:
        stem = library_stem(name)
        return next((row for row in self.cuda if fnmatchcase(stem, row.name)), None)

    def known_symbol(self, symbol: str) -> KnownSymbol | None:
        return next((row for row in self.symbols if fnmatchcase(symbol, row.symbol)), None)

    def cuda_of_ptx(self, isa: int) -> str:
        listed = (row.cuda for row in self.ptx if row.isa == isa)
        return next(listed, f"{isa // 10 + 4}.{isa % 10}")


def _read(path: Path) -> AuditRules:
    document, _ = read_document(path)
    try:
        return AuditRules.model_validate(document or {})
    except ValidationError as error:
        problem = error.errors()[0]
    place = problem["loc"]
    keys = document if isinstance(document, Fields) else ()
    raise InputError(
        f"{'.'.join(map(str, place)) or 'the file'}: {problem['msg']}",
        f"The tables are {', '.join(list(AuditRules.model_fields)[1:])}.",
        next((key for key in keys if (key,) == place[:1]), document).where,
    )


@cache
def rules() -> AuditRules:
    own = [
        Path(name) for name in os.environ.get("ENVBUILD_AUDIT_RULES", "").split(os.pathsep) if name
    ]
    files = [_read(path) for path in (*own, Path(__file__).with_name("rules.yaml"))]
    tables = AuditRules.model_fields.keys() - {"format"}
    return AuditRules.model_validate(
        {name: [row for file in files for row in getattr(file, name)] for name in tables}
    )
