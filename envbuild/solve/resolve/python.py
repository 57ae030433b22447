"""Lock the Python side of a recipe: wheels, sources, and what builds the sources."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.events import some_of
from envbuild.core.graphs import reachable
from envbuild.lock.model import CondaPackage, IndexFile, Lock, Source
from envbuild.lock.provided import provided_by
from envbuild.solve.plan.model import Plan
from envbuild.solve.resolve.at_hand import FilesAtHand, NeedsNetwork
from envbuild.solve.resolve.dates import TORCH_FAMILY
from envbuild.solve.resolve.offers import is_pip_version
from envbuild.solve.resolve.pip import PipRequest, PipSolver
from envbuild.solve.resolve.sources import (
    advising_if_unreachable,
    inspect_source,
    parse_requirements,
    pin_source,
)
from envbuild.solve.resolve.upgrading import NEWEST, follows_date
from envbuild.source.packaging.metadata import PackageMetadata
from envbuild.source.packaging.wheel_tags import best_wheel
from envbuild.store.addresses import index_file
from envbuild.store.downloads import Downloader
from envbuild.store.uv import Unresolved

# The last release that runs on Python 3.7.
INSTALLER = "installer==0.7.0"
# A faster zlib for unpacking wheels. Older releases are untested, so Python 3.7 goes without.
INFLATER = "isal>=1.7,<2"
# An extension must be built against the environment's own, whatever its authors pinned.
_NEVER_FOR_BUILDS = frozenset({"torch", "numpy", "oldest-supported-numpy", "ninja"})


@dataclass(frozen=True)
class PythonPins:
    """These are the parts of a lock that do not come from conda or Debian."""

    wheels: tuple[IndexFile, ...]
    sources: tuple[Source, ...]
    installer: IndexFile
    inflater: IndexFile | None


def _without_local_builds(requirement: Requirement) -> str:
    """Pin torch with `===`, because `torch==2.3.1` also matches 2.3.1+cu118 on an extra index."""
    exact = [specifier for specifier in requirement.specifier if specifier.operator == "=="]
    if requirement.name in TORCH_FAMILY and exact and "*" not in exact[0].version:
        return f"{requirement.name}==={exact[0].version}"
    return str(requirement)


def _sdist_source(sdist: IndexFile) -> Source:
    return Source(name=sdist.name, kind="sdist", sdist=sdist)


def _is_wheel(file: IndexFile) -> bool:
    return file.file.endswith(".whl")


def _versions(files: Iterable[IndexFile]) -> dict[str, str]:
    return {file.name: file.version for file in files}


class PythonLocker:
    """This locks a plan's wheels and sources.

    The pins of `previous` are kept where they still fit. `given` are the folders of --source.
    """

    def __init__(
        self, plan: Plan, downloader: Downloader, previous: Lock | None, given: Mapping[str, Path]
    ) -> None:
        self._plan = plan
        self._downloader = downloader
        self._previous = previous
        self._given = given
        self._at_hand = FilesAtHand(downloader, previous) if downloader.offline else None
        as_of, mirrors = plan.cell.recipe.as_of, None
        if self._at_hand:  # a file on disk has no upload time
            as_of, mirrors = None, self._at_hand.mirrors
        self._solver = PipSolver(downloader, plan.python, plan.glibc, plan.platform, as_of, mirrors)
        self._earlier = {source.name: source for source in previous.sources} if previous else {}
        # The metadata of each source that has been read so far.
        self.projects: dict[str, PackageMetadata] = {}

    def pin_sources(self, unchanged: bool) -> list[Source]:
        """Pin the plan's sources, or keep the earlier pins if they are `unchanged`.

        Each source whose needs the catalog does not know is read, into `projects`.
        """
        pins = []
        for wanted in self._plan.sources:
            kept = self._earlier.get(wanted.name) if unchanged else None
            with advising_if_unreachable(wanted):
                pins.append(kept or pin_source(self._plan, wanted, self._solver, self._downloader))
                if not wanted.known:
                    given = self._given.get(wanted.name)
                    project = inspect_source(self._plan, wanted, pins[-1], self._downloader, given)
                    self.projects[wanted.name] = project
        return pins

    def lock(self, pins: Sequence[Source], conda: Sequence[CondaPackage]) -> PythonPins:
        """Resolve the wheels around conda's packages, and pin what each source is built with."""
        if self._plan.torch_source != "conda-forge" and "torch" in provided_by(conda):
            cause = "a package under `conda` brings conda-forge's torch beside the recipe's own"
            fix = "List it under `pip`, or write `torch_from: conda-forge`."
            raise InputError(cause, fix, Location(str(self._plan.file)))
        files = self._solve(self._question(conda))
        self._require_plain_torch(files)
        wheels = tuple(filter(_is_wheel, files))
        all_pins = [*pins, *(_sdist_source(file) for file in files if not _is_wheel(file))]
        core = provided_by(package for package in conda if package.core)
        core |= _versions(wheel for wheel in wheels if wheel.core)
        built = {pin.name for pin in all_pins}
        sources = [
            self._with_build_needs(pin, core, built)
            for pin in sorted(all_pins, key=lambda pin: pin.name)
        ]
        previous = self._previous
        installer = (
            previous.installer if previous else self._solver.solve(PipRequest([INSTALLER]))[0]
        )
        return PythonPins(wheels, tuple(sources), installer, self.inflater())

    def inflater(self) -> IndexFile | None:
        """Pin INFLATER, if it can be had. A lock that has none goes on without it."""
        plan, previous = self._plan, self._previous
        kept = previous.inflater if previous else None
        if previous and (
            not kept or best_wheel([kept.file], plan.python, plan.glibc, plan.platform)
        ):
            return kept
        try:
            return self._solver.solve(PipRequest([INFLATER], only_binary=(":all:",)))[0]
        except EnvbuildError:  # a mirror that lacks it costs only speed
            return None

    def bounds_on(self, conda: Sequence[CondaPackage]) -> list[str]:
        """Return match specs for the conda packages whose versions the wheels cannot accept.

        uv is asked again, and may now move all of conda's packages but torch's own.
        """
        question = self._question(conda)
        fixed = {
            name: version for name, version in question.provided.items() if name in TORCH_FAMILY
        }
        movable, conda_names = {}, {}
        for package in conda:
            for name, version in provided_by([package]).items():
                if name not in fixed and is_pip_version(version):
                    movable[name], conda_names[name] = version, package.name
        preferred = {**question.preferred, **movable}
        chosen = self._solver.versions(replace(question, provided=fixed, preferred=preferred))
        bounds = []
        for name, version in movable.items():
            if name in chosen and Version(chosen[name]) != Version(version):
                operator = "<=" if Version(chosen[name]) < Version(version) else ">="
                bounds.append(f"{conda_names[name]} {operator}{chosen[name]}")
        return bounds

    def _question(self, conda: Sequence[CondaPackage]) -> PipRequest:
        """Put together what the recipe and its sources require."""
        plan = self._plan
        built = {source.name for source in plan.sources}
        requirements = [
            _without_local_builds(requirement) for requirement in parse_requirements(plan.pip)
        ]
        for project in self.projects.values():
            for need in parse_requirements(project.requires):
                # The recipe chooses torch. A package's own bound is reported once it is built.
                if need.name != "torch" and need.name not in built:
                    requirements.append(str(need))
        preferred = _versions(self._previous.wheels) if self._previous else {}
        preferred |= _versions(source.sdist for source in self._earlier.values() if source.sdist)
        undated = [name for name, version in preferred.items() if version == NEWEST]
        if self._previous and follows_date(self._previous, plan):
            undated = list(preferred)
        return PipRequest(
            requirements=requirements,
            constraints=plan.constraints,
            provided=provided_by(conda),
            excluded={*built, *plan.excluded},
            overrides=plan.overrides,
            preferred=preferred,
            undated=undated,
            given=self._from_torch_index(),
        )

    def _from_torch_index(self) -> dict[IndexFile, str]:
        """Pin the wheels of PyTorch's index, each with its address. Offline, keep the lock's."""
        plan = self._plan
        if not plan.torch_index:
            return {}
        build = "cu" + plan.cuda.replace(".", "") if plan.cuda else "cpu"
        if not self._downloader.offline:
            return self._solver.from_torch_index(plan.torch_index, build)
        locked = {wheel.name: wheel for wheel in self._previous.wheels} if self._previous else {}
        kept = {}
        for pin in parse_requirements(plan.torch_index):
            wheel = locked.get(pin.name)
            if not wheel or wheel.index != f"pytorch/{build}" or wheel.version not in pin.specifier:
                raise NeedsNetwork(f"{pin} on PyTorch's index")
            if not best_wheel([wheel.file], plan.python, plan.glibc, plan.platform):
                raise NeedsNetwork(f"{pin} for Python {plan.python}")
            path = self._downloader.fetch(index_file(wheel, plan.python))
            kept[wheel] = path.absolute().as_uri()
        return kept

    def offline_advice(self) -> str:
        """Say how to give uv what it lacks when there is no network."""
        advice = "Offline, only the lock's wheels and those in --files DIR are seen. Put there the "
        advice += "wheels of the package and of all that it needs."
        if self._at_hand and self._at_hand.missing:
            advice += f" These of the lock are lacking too: {some_of(self._at_hand.missing, 5)}."
        return advice

    def _solve(self, question: PipRequest) -> list[IndexFile]:
        """Take an older wheel over compiling a newer sdist, but build pure Python at its newest."""
        files = self._solver.solve(question)
        inspected: set[str] = set()
        while True:
            sdists = [file for file in files if not _is_wheel(file) and file.name not in inspected]
            if not sdists:
                return files
            sdist = sdists[0]
            inspected.add(sdist.name)
            project = inspect_source(self._plan, None, _sdist_source(sdist), self._downloader, None)
            self.projects[sdist.name] = project
            if project.compiles and self._has_binaries(sdist):
                wheel_only = replace(question, only_binary=(*question.only_binary, sdist.name))
                with suppress(Unresolved):  # then it has to be compiled after all
                    files = self._solver.solve(wheel_only)
                    question = wheel_only

    def _has_binaries(self, sdist: IndexFile) -> bool:
        """Return whether other releases of the sdist's project have compiled wheels.

        If none has, asking for a wheel would move its dependents back to before they needed it.
        """
        for release in self._solver.releases(sdist.name):
            if release.version == Version(sdist.version):
                return not release.is_ready  # an sdist counts as ready only if none has
        return True

    def _require_plain_torch(self, files: Sequence[IndexFile]) -> None:
        """Refuse a build such as 2.3.1+cpu where the plan has PyPI's torch."""
        plan = self._plan
        for file in files:
            if file.name == "torch" and plan.torch_source == "pypi" and Version(file.version).local:
                cause = f"the index gave torch {file.version}, not its plain build"
                raise EnvbuildError(cause, "Check pip's index-url.", Location(str(plan.file)))

    def _build_requires(self, source: Source) -> list[Requirement]:
        """Return what the plan, the source's metadata and a trial run say that its build needs."""
        lines: list[str] = []
        for wanted in self._plan.sources:
            if wanted.name == source.name:
                lines += wanted.build_requires
        if project := self.projects.get(source.name):
            lines += project.build_requires
        lines += self._solver.unrun.undeclared(source.sdist)
        return parse_requirements(lines)

    def _with_build_needs(self, source: Source, core: Mapping[str, str], built: set[str]) -> Source:
        """Add the wheels that the source's build needs, and the sources to build before it.

        A package in `built` never comes from the index, not even for another's build.
        """
        requires = {
            name: parse_requirements(project.requires) for name, project in self.projects.items()
        }
        graph = {}
        for name, needs in requires.items():
            graph[name] = {need.name for need in needs} & built
        asked = self._build_requires(source)
        build_after = sorted(
            reachable({need.name for need in asked} & built, graph) - {source.name}
        )
        for name in build_after:
            asked += requires.get(name, ())
        wheels = self._build_with(source, core, [need for need in asked if need.name not in built])
        return source.model_copy(update={"build_with": wheels, "build_after": tuple(build_after)})

    def _build_with(
        self, source: Source, core: Mapping[str, str], asked: Sequence[Requirement]
    ) -> tuple[IndexFile, ...]:
        """Pin wheels for the requirements that the environment's `core` does not meet."""
        lacking = []
        for need in asked:
            is_met = need.name in core and need.specifier.contains(
                core[need.name], prereleases=True
            )
            if not is_met and need.name not in _NEVER_FOR_BUILDS:
                lacking.append(str(need))
        if not lacking:
            return ()
        earlier = self._earlier.get(source.name)
        question = PipRequest(
            lacking,
            self._plan.constraints,
            excluded=_NEVER_FOR_BUILDS,
            preferred=_versions(earlier.build_with if earlier else ()),
            only_binary=(":all:",),
        )
        return tuple(self._solver.solve(question))
