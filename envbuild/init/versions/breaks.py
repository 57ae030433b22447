"""Hold back the releases that would break the repository's code, where its own pins allow."""

from collections.abc import Iterator
from dataclasses import replace

from envbuild.core.errors import Location
from envbuild.init.history import PaperDate
from envbuild.init.needs import Needs
from envbuild.init.observations import Observation, narrowed
from envbuild.init.versions.pin_adjustment import first_wheel_if_too_old
from envbuild.knowledge.compat.versions import numbers, overlap
from envbuild.port.api_breaks.project import BreakingUse
from envbuild.solve.plan.choice import Choice
from envbuild.solve.plan.requirements import joined
from envbuild.solve.recipe.dependencies import CondaSpec, Dependency

_PKG_RESOURCES_REMOVED = "2026-02-08"
_CHOSEN_WITH_TORCH = {"python", "torch", "torchvision"}


def avoidable_breaks(
    uses: list[BreakingUse], package: str, specifier: str, date: PaperDate | None
) -> Iterator[BreakingUse]:
    """Yield the uses of a package that an upper bound could avoid, the earliest break first.

    A bound can if the specifier allows releases on both sides of the breaking one. If the paper
    has a date, a use that fails only at times is skipped: the authors may have lived with it.
    """
    for use in sorted(uses, key=lambda use: numbers(use.since)):
        if use.package != package or (date and use.severity != "error"):
            continue
        if overlap(specifier, f"<{use.since}") and overlap(specifier, f">={use.since}"):
            yield use


def avoided(use: BreakingUse) -> Observation:
    """Report that a package is kept below the release that breaks this use."""
    cause = f"kept {use.package} below {use.since}, which breaks {use.name}"
    return narrowed(cause, Location(use.file, use.line))


def hold_back_breaking_releases(
    needs: Needs, uses: list[BreakingUse], choice: Choice, date: PaperDate | None
) -> Needs:
    """Bound each package below its earliest break that still leaves a wheel for this Python."""
    dependencies = dict(needs.dependencies)
    observations = list(needs.observations)
    for name in sorted({use.package for use in uses} - _CHOSEN_WITH_TORCH):
        asked = dependencies.get(name)
        if asked is None or asked.origin or name in choice.variants:
            continue
        for use in avoidable_breaks(uses, name, asked.specifier, date):
            bounded = joined(asked, Dependency(name, asked.where, f"<{use.since}"))
            if not first_wheel_if_too_old(bounded, choice.python):
                dependencies[name] = replace(bounded, where=asked.where)
                observations.append(avoided(use))
                break

    conda = dict(needs.conda)
    if _would_lose_pkg_resources(choice, date):
        where = Location("packages of that day import pkg_resources")
        conda.setdefault("setuptools", CondaSpec("setuptools", where, "<81"))
    return replace(needs, dependencies=dependencies, conda=conda, observations=tuple(observations))


def _would_lose_pkg_resources(choice: Choice, date: PaperDate | None) -> bool:
    """Return whether the paper had pkg_resources, and its environment would get a newer setuptools.

    setuptools comes from conda, where `as_of` has no say. Python 3.8 and a torch before 2.2 get an
    old one anyway.
    """
    if date is None or not date.is_from_history or date.date >= _PKG_RESOURCES_REMOVED:
        return False
    return numbers(choice.python) > (3, 8) and numbers(choice.build.torch) >= (2, 2)
