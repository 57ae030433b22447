"""What one check of the host found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class HostCheck:
    """This is the result of one check of the host.

    A part that envbuild can do without is `skipped` when it is absent, and not `failed`.
    """

    name: str
    status: Literal["passed", "warning", "failed", "skipped"]
    reason: str
    fix: str = ""
