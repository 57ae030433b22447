"""Hold back the releases that would break the repository's code, where its own pins allow."""

from collections.abc import Iterator
from dataclasses import replace

from envbuild.core.errors import Location
from envbuild.init.clues import Clues
from envbuild.init.history import Day
from envbuild.init.pin_adjustment import lacks_wheel
from envbuild.knowledge.compat.versions import numbers, overlap
from envbuild.port.api_breaks.project import BreakingUse
from envbuild.solve.plan.choice import Choice
from envbuild.solve.plan.contents import joined
from envbuild.solve.recipe.dependencies import CondaSpec, Dependency

_PKG_RESOURCES_REMOVED = "2026-02-08"


def to_avoid(
    uses: list[BreakingUse], package: str, specifier: str, day: Day | None
) -> Iterator[BreakingUse]:
    """Those that the specifier leaves open, the one that the oldest release breaks first.

    What fails only at times is left to the date: the authors may have lived with it.
    """
    for use in sorted(uses, key=lambda use: numbers(use.since)):
        is_open = all(overlap(specifier, f"{side}{use.since}") for side in ("<", ">="))
        if use.package == package and is_open and (use.severity == "error" or not day):
            yield use


def report_avoided(clues: Clues, use: BreakingUse) -> None:
    cause = f"kept {use.package} below {use.since}, which breaks {use.name}"
    clues.narrowed(cause, Location(use.file, use.line))


def _keep_pkg_resources(clues: Clues, choice: Choice, day: Day | None) -> None:
    """setuptools comes from conda, where `as_of` has no say. Python 3.8 gets an old one anyway."""
    is_recent = numbers(choice.python) > (3, 8) and numbers(choice.build.torch) >= (2, 2)
    if is_recent and day and day.is_from_history and day.date < _PKG_RESOURCES_REMOVED:
        where = Location("packages of that day import pkg_resources")
        clues.conda.setdefault("setuptools", CondaSpec("setuptools", where, "<81"))
        clues.required.add("setuptools")


def hold_back(clues: Clues, uses: list[BreakingUse], choice: Choice, day: Day | None) -> None:
    """Every package but torch and Python, which `fit` chooses."""
    _keep_pkg_resources(clues, choice, day)
    for name in sorted({use.package for use in uses} - {"python", "torch", "torchvision"}):
        asked = clues.dependencies.get(name)
        if asked is None or asked.origin or name in choice.variants:
            continue
        for use in to_avoid(uses, name, asked.specifier, day):
            bounded = joined(asked, Dependency(name, asked.where, f"<{use.since}"))
            if not lacks_wheel(bounded, choice.python):
                clues.dependencies[name] = replace(bounded, where=asked.where)
                report_avoided(clues, use)
                break
