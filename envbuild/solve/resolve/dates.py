"""Prefer the releases of one day, and move from them only as far as the rest demands.

uv's own --exclude-newer forbids where this prefers. It would refuse a torch that the GPU has moved,
take an sdist over the first wheel for the recipe's Python, and hide all of an index without times.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from envbuild.core.events import some_of, warn
from envbuild.core.graphs import reachable
from envbuild.core.parallel import run_all
from envbuild.knowledge.compat.versions import numbers
from envbuild.solve.resolve.releases import IndexRelease
from envbuild.store.downloads import PARALLEL
from envbuild.store.uv import pins_in

# Each round reaches one level deeper into the dependencies.
_MOST_ROUNDS = 16
# These build the sources, for today's Python and compilers.
_UNDATED = ("pip", "setuptools", "wheel")


def _first_day(python: str) -> str:
    """A Python comes out in October, and by April most projects support it."""
    return f"{2012 + numbers(python)[1]}-04-01"


def release_of(
    day: str, releases: Sequence[IndexRelease], allowed: SpecifierSet
) -> IndexRelease | None:
    """The newest of that day; failing that, the first after it, if the project existed."""
    able = [
        one
        for one in releases
        if one.day and one.is_offered and allowed.contains(one.version, prereleases=False)
    ]
    if earlier := [one for one in able if one.day <= day]:
        return earlier[-1]
    return able[0] if able and any("" < one.day <= day for one in releases) else None


class _Answer:
    """One output of uv."""

    def __init__(self, output: str, given: Mapping[str, str]) -> None:
        self.versions = {**pins_in(output), **given}
        self.needs: dict[str, set[str]] = {}
        for name, parents in re.findall(r"(?m)^([\w.-]+)[= ].*# via (.*)", output):
            for parent in parents.split(","):
                self.needs.setdefault(parent.strip(), set()).add(name)

    def parents(self, name: str) -> list[str]:
        return [one for one in self.versions if name in self.needs.get(one, ())]


class Dates:
    def __init__(
        self, day: str, python: str, releases: Callable[[str], list[IndexRelease]]
    ) -> None:
        self._day = max(day, _first_day(python))
        self._releases = releases
        self._has_warned = False

    def settle(
        self,
        solve: Callable[[Mapping[str, str]], str],
        requirements: Iterable[str],
        constraints: Iterable[str],
        given: Mapping[str, str],
    ) -> str:
        """The output of `solve`, which takes the versions to prefer. `given` are fixed."""
        asked = list(map(Requirement, requirements))
        allowed: dict[str, SpecifierSet] = {}
        for one in (*asked, *map(Requirement, constraints)):
            name = canonicalize_name(one.name)
            allowed[name] = one.specifier & allowed.get(name, "")
        direct = {str(canonicalize_name(one.name)) for one in asked}
        preferred = self._preferred(dict.fromkeys(direct, self._day), allowed)
        forced: set[str] = set()
        judged = {*direct, *given}
        for _ in range(_MOST_ROUNDS):
            answer = _Answer(output := solve(preferred), given)
            forced |= {
                name
                for name, version in answer.versions.items()
                if Version(version) > Version(preferred.get(name, version))
            }
            better = self._preferred(self._days(answer, direct, forced, judged), allowed)
            untried = better.items() - preferred.items() - answer.versions.items()
            if not untried:
                break
            preferred |= better
            judged |= answer.versions.keys()
        self._warn_of_undated(answer.versions.keys() - given.keys())
        return output

    def _preferred(
        self, days: Mapping[str, str], allowed: Mapping[str, SpecifierSet]
    ) -> dict[str, str]:
        names = sorted(days.keys() - {*_UNDATED})
        pages = zip(names, run_all(self._releases, names, PARALLEL), strict=True)
        found = (
            (name, release_of(days[name], releases, allowed.get(name, SpecifierSet())))
            for name, releases in pages
        )
        return {name: str(release.version) for name, release in found if release}

    def _days(
        self, answer: _Answer, direct: set[str], forced: set[str], judged: set[str]
    ) -> dict[str, str]:
        """What only later releases need is of their day. So is all that torch needs."""
        run_all(self._releases, sorted(answer.versions), PARALLEL)
        days: dict[str, str] = {}
        for_torch = reachable(["torch"], answer.needs) - {"torch", "numpy"}

        def released(name: str) -> str:
            version = Version(Version(answer.versions[name]).public)
            own = next((one.day for one in self._releases(name) if one.version == version), "")
            # A package that was only just found is at its newest, which says nothing.
            return max(day_of(name), own if name in judged else "")

        def day_of(name: str) -> str:
            if name not in days:
                days[name] = self._day  # dependencies may form a circle
                parents = list(map(released, answer.parents(name)))
                later = parents if name in forced else []
                if name in for_torch and "torch" in answer.versions:
                    later = [*later, released("torch")]
                usual = self._day if name in direct else min(parents, default=self._day)
                days[name] = max([usual, *later])
            return days[name]

        return {name: day_of(name) for name in sorted(answer.versions)}

    def _warn_of_undated(self, names: Iterable[str]) -> None:
        undated = sorted(name for name in names if not any(one.day for one in self._releases(name)))
        if undated and not self._has_warned:
            self._has_warned = True
            listed = some_of(undated, 5)
            warn(f"the index gives no upload times, so `as_of` does not hold for {listed}")
