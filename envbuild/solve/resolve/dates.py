"""Prefer the releases of one day, and move from them only as far as the rest demands.

uv's own --exclude-newer will not do, because it forbids later releases outright. It would refuse
the newer torch that a GPU needs, take an sdist over the first wheel for the recipe's Python, and
hide every file of an index that gives no upload times.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from envbuild.core.events import some_of, warn
from envbuild.core.graphs import reachable
from envbuild.core.parallel import run_all
from envbuild.knowledge.compat.versions import numbers
from envbuild.solve.resolve.releases import IndexRelease
from envbuild.solve.resolve.resolution import Resolution
from envbuild.solve.resolve.upgrading import NEWEST
from envbuild.store.downloads import PARALLEL

# Each round reaches one level deeper into the dependencies.
_MOST_ROUNDS = 16
# These build the sources, for today's Python and compilers.
_UNDATED = ("pip", "setuptools", "wheel")
# envbuild pins these itself, so their pins say nothing of the authors' time.
TORCH_FAMILY = ("torch", "torchvision", "torchaudio")


def _first_day(python: str) -> str:
    """Return the day by which most projects support a Python: the April after its release."""
    return f"{2012 + numbers(python)[1]}-04-01"


def release_of(
    day: str, releases: Sequence[IndexRelease], allowed: SpecifierSet
) -> IndexRelease | None:
    """Return the newest usable release of that day.

    Failing that, return the first after it, but only if the project existed on that day.
    """
    dated = [release for release in releases if release.day]
    usable = [
        release
        for release in dated
        if release.is_offered and allowed.contains(release.version, prereleases=False)
    ]
    if earlier := [release for release in usable if release.day <= day]:
        return earlier[-1]
    existed = any(release.day <= day for release in dated)
    return usable[0] if usable and existed else None


def release_for_python(
    day: str, python: str, releases: Sequence[IndexRelease], allowed: SpecifierSet
) -> IndexRelease | None:
    """Return the release of that day, or a later one of its series if Python is newer.

    An old pin's day may be before the recipe's Python. A later release with the same major
    version is the likeliest to work with both.
    """
    release = release_of(day, releases, allowed)
    if release and day < _first_day(python):
        series = [other for other in releases if other.version.major == release.version.major]
        return release_of(_first_day(python), series, allowed) or release
    return release


def _is_pin(specifiers: SpecifierSet) -> bool:
    return any(one.operator in ("==", "===") and "*" not in one.version for one in specifiers)


@dataclass
class _Cutoffs:
    """This works out the cut-off date of each package in one of uv's answers.

    The date is `as_of`, unless the package is needed only by later releases, or by torch; then
    it is the date of those. What a pinned package needs has the date of that pin's release.
    """

    as_of: str
    releases: Callable[[str], list[IndexRelease]]
    versions: Mapping[str, str]
    needs: Mapping[str, set[str]]
    # The packages that the question itself requires.
    direct: set[str]
    # Those of them that it holds to one version.
    pinned: set[str]
    # Those for which uv had to take a later version than the preferred one.
    forced: set[str]
    # Those that have had a preferred version. Any other is at its newest, which says nothing.
    dated: set[str]

    def __post_init__(self) -> None:
        self._days: dict[str, str] = {}
        self._for_torch: set[str] = set()
        if "torch" in self.versions:
            self._for_torch = reachable(["torch"], self.needs) - {"torch", "numpy"}

    def of(self, name: str) -> str:
        """Return the package's cut-off date."""
        if name in self._days:
            return self._days[name]
        self._days[name] = self.as_of  # dependencies may form a circle
        dependents = [package for package in self.versions if name in self.needs.get(package, ())]
        their_days = [self._day_of_chosen(dependent) for dependent in dependents]
        days = [self.as_of if name in self.direct else min(their_days, default=self.as_of)]
        if name in self.forced:
            days += their_days
        if name in self._for_torch:
            days.append(self._day_of_chosen("torch"))
        self._days[name] = max(days)
        return self._days[name]

    def _day_of_chosen(self, name: str) -> str:
        """Return a pin's own date, and else the later of the cut-off and the release's date."""
        day = self.of(name)
        if name in self.dated:
            version = Version(Version(self.versions[name]).public)
            for release in self.releases(name):
                if release.version == version and release.day:
                    return release.day if name in self.pinned else max(day, release.day)
        return day


class Dates:
    """This steers uv towards the releases of a recipe's `as_of`."""

    def __init__(
        self, day: str, python: str, releases: Callable[[str], list[IndexRelease]]
    ) -> None:
        self._python = python
        self._day = max(day, _first_day(python))
        self._releases = releases
        self._has_warned = False

    def settle(
        self,
        solve: Callable[[Mapping[str, str]], Resolution],
        requirements: Iterable[str],
        constraints: Iterable[str],
        given: Mapping[str, str],
        kept: Mapping[str, str],
    ) -> Resolution:
        """Call `solve` with versions to prefer, until its answer suggests no better ones.

        `given` are the versions of the packages that come from another index. `kept` are those of
        an earlier lock, which outweigh the date for as long as they fit.
        """
        asked = list(map(Requirement, requirements))
        allowed: dict[str, SpecifierSet] = {}
        for requirement in (*asked, *map(Requirement, constraints)):
            name = str(canonicalize_name(requirement.name))
            allowed[name] = requirement.specifier & allowed.get(name, "")
        direct = {str(canonicalize_name(requirement.name)) for requirement in asked}
        pinned = {name for name in direct if _is_pin(allowed[name])} - {*TORCH_FAMILY}
        preferred = self._preferred(dict.fromkeys(direct - kept.keys(), self._day), allowed)
        held = set(kept)
        forced: set[str] = set()
        dated = {*direct, *given}
        for _ in range(_MOST_ROUNDS):
            resolution = solve(preferred)
            versions = {**resolution.versions, **given}
            for name, version in versions.items():
                if name in preferred and Version(version) > Version(preferred[name]):
                    forced.add(name)
                if name in held and kept[name] not in (version, NEWEST):
                    held.remove(name)
            run_all(self._releases, sorted(versions), PARALLEL)  # fetch the pages side by side
            cutoffs = _Cutoffs(
                self._day, self._releases, versions, resolution.needs, direct, pinned, forced, dated
            )
            movable = sorted(versions.keys() - held)
            better = self._preferred({name: cutoffs.of(name) for name in movable}, allowed)
            untried = better.items() - preferred.items() - versions.items()
            if not untried:
                break
            preferred |= better
            dated |= versions.keys()
        self._warn_of_undated(versions.keys() - given.keys())
        return resolution

    def _preferred(
        self, days: Mapping[str, str], allowed: Mapping[str, SpecifierSet]
    ) -> dict[str, str]:
        """Return the version that each package had on its day."""
        names = sorted(days.keys() - {*_UNDATED})
        preferred = {}
        for name, releases in zip(names, run_all(self._releases, names, PARALLEL), strict=True):
            specifier = allowed.get(name, SpecifierSet())
            if release := release_for_python(days[name], self._python, releases, specifier):
                preferred[name] = str(release.version)
        return preferred

    def _warn_of_undated(self, names: Iterable[str]) -> None:
        undated = []
        for name in sorted(names):
            if not any(release.day for release in self._releases(name)):
                undated.append(name)
        if undated and not self._has_warned:
            self._has_warned = True
            listed = some_of(undated, 5)
            warn(f"the index gives no upload times, so `as_of` does not hold for {listed}")
