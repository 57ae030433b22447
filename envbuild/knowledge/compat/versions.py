"""Dotted versions, the ranges that tables write them in, and pip's specifiers."""

import re
from functools import cache
from itertools import chain
from typing import Annotated

from packaging.specifiers import SpecifierSet
from pydantic import StringConstraints

_DOTTED = r"[0-9]{1,9}(\.[0-9]{1,9})*"
_RANGE = rf"({_DOTTED}(-({_DOTTED})?)?|-{_DOTTED})"

Dotted = Annotated[str, StringConstraints(pattern=rf"^{_DOTTED}$")]
# Ranges with spaces between them: "3.7 3.9-3.11", "2.1-", "-1.13". Both ends count, and an end
# stands for every version that starts with it.
VersionRanges = Annotated[str, StringConstraints(pattern=rf"^{_RANGE}( {_RANGE})*$")]
EVERY = "0-"


@cache
def numbers(version: str) -> tuple[int, ...]:
    """The leading numbers, for comparing: (2, 3, 1) for 2.3.1.post300."""
    leading = re.match(_DOTTED, version)
    return tuple(map(int, leading[0].split("."))) if leading else ()


def leading(version: str, parts: int) -> str:
    return ".".join(map(str, numbers(version)[:parts]))


@cache
def within(version: str, span: str) -> bool:
    given = numbers(version)
    for part in span.split():
        first, dash, last = part.partition("-")
        low, high = numbers(first), numbers(last if dash else first)
        if given + (0,) * len(low) >= low and given[: len(high)] <= high:
            return True
    return False


@cache
def admits(specifier: str, version: str) -> bool:
    return not specifier or _parsed(specifier).contains(version, prereleases=True)


def admits_loosely(specifier: str, version: str) -> bool:
    """Return whether the specifier admits the version, if a pin such as 0.18 means 0.18.x."""
    if (short := pinned(specifier)) and short.count(".") == 1:
        specifier += ".*"
    return admits(specifier, version)


@cache
def _parsed(specifier: str) -> SpecifierSet:
    return SpecifierSet(specifier)


@cache
def overlap(one: str, other: str) -> bool:
    """Whether some version meets both specifiers. If one does, so does one at an edge."""
    both = _parsed(one) & _parsed(other)
    edges = ["0", *(leading(clause.version, 9) or "0" for clause in both)]
    # `!=1.2.*` has a second edge, at 1.3.
    edges += [re.sub(r"\d+$", lambda last: str(int(last[0]) + 1), edge) for edge in edges]
    near = (edge + step for edge in edges for step in ("", ".0.0.0.1"))
    # Post- and pre-releases lie between those.
    tries = chain(near, (one.version.removesuffix(".*") for one in both if one.operator != "==="))
    return any(both.contains(version, prereleases=True) for version in tries)


def pinned(specifier: str) -> str | None:
    """The one version that a specifier such as `==2.3.1` names."""
    return specifier[2:] if re.fullmatch(f"=={_DOTTED}", specifier) else None
