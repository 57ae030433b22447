"""Guess the Python that a paper ran on, which its repository seldom says."""

from collections.abc import Collection

from envbuild.init.history import PaperDate
from envbuild.init.versions.pin_adjustment import first_wheel_if_too_old
from envbuild.knowledge.compat.builds import OLDEST_PYTHON, builds, newest_torch
from envbuild.knowledge.compat.versions import admits, numbers, overlap
from envbuild.solve.plan.choice import USUAL_PYTHON
from envbuild.solve.recipe.dependencies import Dependency

# No older Python is chosen unless the repository names it.
_OLDEST_GUESS = "3.8"
# Papers run on a Python that is two or three years old: 3.8 in 2022, and 3.9 in 2023.
_YEAR_MINUS_MINOR = 2014


def nearest_python(specifier: str, aim: str | None = None) -> str | None:
    """Return the allowed Python that is nearest to `aim`, or None if the usual one will do."""
    if not aim and overlap(specifier, f"=={USUAL_PYTHON}.*") and not specifier.startswith("=="):
        return None
    aimed_minor = numbers(aim or USUAL_PYTHON)[1]
    for minor in sorted(range(OLDEST_PYTHON, 30), key=lambda minor: abs(minor - aimed_minor)):
        if overlap(specifier, f"==3.{minor}.*"):
            return f"3.{minor}"
    return f"3.{OLDEST_PYTHON}"


def python_of_its_day(
    torch: str, dependencies: Collection[Dependency], date: PaperDate | None
) -> str | None:
    """Return the newest Python that this torch and these pins can have run on at that date.

    Return None if that is the usual Python, or if nothing speaks for an older one.
    """
    of_torch: set[str] = set()
    for build in builds():
        if admits(torch, build.torch):
            of_torch.update(build.pythons)
    if not of_torch:  # the tables have no such torch
        return None if overlap(torch, f">{newest_torch()}") else _OLDEST_GUESS

    oldest, newest = numbers(_OLDEST_GUESS), numbers(USUAL_PYTHON)
    candidates = [python for python in of_torch if oldest <= numbers(python) <= newest]
    if not candidates:
        return None
    candidates.sort(key=numbers)
    if date and date.is_from_history:
        newest_minor = int(date.date[:4]) - _YEAR_MINUS_MINOR
        of_that_year = [python for python in candidates if numbers(python)[1] <= newest_minor]
        candidates = of_that_year or candidates[:1]

    for python in reversed(candidates):
        if not any(first_wheel_if_too_old(dependency, python) for dependency in dependencies):
            return None if python == USUAL_PYTHON else python
    return _OLDEST_GUESS
