"""What one check of the host found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class HostCheck:
    """A part that envbuild can do without is `skipped` when absent, not `failed`."""

    name: str
    status: Literal["passed", "warning", "failed", "skipped"]
    reason: str
    fix: str = ""
