"""A fault that keeps a binary from loading, before its weight is known."""

from dataclasses import dataclass
from enum import Enum, auto


class Weight(Enum):
    # The binary was built for something else than what is here.
    MISMATCH = auto()
    # Something is absent, as is usual for a back end that its package can do without.
    ABSENCE = auto()
    # The files cannot tell whether it loads.
    DOUBT = auto()


@dataclass(frozen=True)
class AuditProblem:
    code: str
    path: str
    cause: str
    fix: str
    weight: Weight = Weight.MISMATCH
    # Problems of one package with the same code and subject are shown as one.
    subject: str = ""


REBUILD = "Build it from source against this environment: list it under `packages:` in a recipe."
