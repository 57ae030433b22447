"""The reasons why a project can do without an import. A required import has None for a reason."""

from __future__ import annotations

from enum import Enum


class Reason(Enum):
    """An import is optional for one of these reasons. The value is what users are shown."""

    GUARDED = "a try/except does without it"
    FALLBACK = "it stands in for another import"
    IN_FUNCTION = "only a function imports it"
    CONDITIONAL = "it is imported under a condition"
    BY_NAME = "it is chosen by name at run time"
    SIDE_SCRIPT = "no main script needs it"
    UNREACHED = "no entry script reaches it"


def weakness(reason: Reason | None) -> int:
    """Return 0 for a required import, and a higher number the less the code depends on it."""
    if reason is None:
        return 0
    return {Reason.GUARDED: 2, Reason.FALLBACK: 3}.get(reason, 1)


def weakest(first: Reason | None, second: Reason | None) -> Reason | None:
    """Return the reason that counts where both apply. Of two equally weak ones, it is the first."""
    return max(first, second, key=weakness)
