"""Dotted versions, the ranges that tables write them in, and pip's specifiers."""

import re
from functools import cache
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
    """Return a version's leading numbers, for comparing: (2, 3, 1) for 2.3.1.post300."""
    match = re.match(_DOTTED, version)
    return tuple(map(int, match[0].split("."))) if match else ()


def leading(version: str, parts: int) -> str:
    """Return a version's first parts, such as 2.3 for two parts of 2.3.1."""
    return ".".join(map(str, numbers(version)[:parts]))


@cache
def within(version: str, span: str) -> bool:
    """Return whether a version lies in one of the ranges of a `VersionRanges`."""
    given = numbers(version)
    for part in span.split():
        first, dash, last = part.partition("-")
        low, high = numbers(first), numbers(last if dash else first)
        padded = given + (0,) * len(low)  # 2 is as late as 2.0
        if padded >= low and given[: len(high)] <= high:
            return True
    return False


@cache
def admits(specifier: str, version: str) -> bool:
    """Return whether a specifier of pip's allows a version, even a pre-release."""
    return not specifier or _parsed(specifier).contains(version, prereleases=True)


def admits_loosely(specifier: str, version: str) -> bool:
    """Return whether the specifier admits the version, if a pin such as 0.18 means 0.18.x."""
    pin = pinned(specifier)
    if pin and pin.count(".") == 1:
        specifier += ".*"
    return admits(specifier, version)


@cache
def _parsed(specifier: str) -> SpecifierSet:
    return SpecifierSet(specifier)


@cache
def overlap(first: str, second: str) -> bool:
    """Return whether some version meets both specifiers.

    If one does, then so does one at the edge of a clause, so only those are tried.
    """
    both = _parsed(first) & _parsed(second)
    edges = ["0", *(leading(clause.version, 9) or "0" for clause in both)]
    # `!=1.2.*` has a second edge, at 1.3.
    edges += [re.sub(r"\d+$", lambda last: str(int(last[0]) + 1), edge) for edge in edges]
    just_above = [f"{edge}.0.0.0.1" for edge in edges]
    # Post- and pre-releases lie between those.
    named = [clause.version.removesuffix(".*") for clause in both if clause.operator != "==="]
    return any(both.contains(version, prereleases=True) for version in edges + just_above + named)


def pinned(specifier: str) -> str | None:
    """Return the one version that a specifier such as `==2.3.1` names, if it names one."""
    return specifier[2:] if re.fullmatch(f"=={_DOTTED}", specifier) else None
