"""Describe a fault that keeps a binary from loading, before it is known how much that matters."""

from dataclasses import dataclass
from enum import Enum, auto

REBUILD = "Build it from source against this environment: list it under `packages:` in a recipe."


class ProblemKind(Enum):
    """The kind of a problem decides its severity, together with the state of its package."""

    # The binary was built for something else than what is here.
    MISMATCH = auto()
    # Something is absent, as is usual for a back end that its package can do without.
    ABSENCE = auto()
    # The files cannot tell whether it loads.
    DOUBT = auto()


@dataclass(frozen=True)
class AuditProblem:
    """One fault of one binary. Alike problems of a package become one finding."""

    code: str
    path: str
    cause: str
    fix: str
    kind: ProblemKind = ProblemKind.MISMATCH
    # The library that is missing or wrong. Problems with different libraries are not alike.
    library: str | None = None
