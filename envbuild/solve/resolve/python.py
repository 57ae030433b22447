"""Lock the Python side of a recipe: wheels, sources, and what builds the sources."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import VERSION_PATTERN, Version

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.graphs import reachable
from envbuild.lock.model import CondaPackage, IndexFile, Lock, Source
from envbuild.lock.provided import provided_by
from envbuild.solve.plan.model import Plan
from envbuild.solve.resolve.pip import PipSolver, Question
from envbuild.solve.resolve.sources import inspect_source, parsed, pin_source
from envbuild.source.packaging.metadata import PackageMetadata
from envbuild.source.packaging.wheel_tags import best_wheel
from envbuild.store.downloads import Downloader
from envbuild.store.uv import Unresolved

# The last release that runs on Python 3.7.
INSTALLER = "installer==0.7.0"
# Older releases are untested, and so Python 3.7 has none.
INFLATER = "isal>=1.7,<2"
# An extension must be built against the environment's own, whatever its authors pinned.
_NEVER_FOR_BUILDS = frozenset({"torch", "numpy", "oldest-supported-numpy", "ninja"})
_TORCH_FAMILY = ("torch", "torchvision", "torchaudio")


@dataclass(frozen=True)
class PythonSide:
    wheels: tuple[IndexFile, ...]
    sources: tuple[Source, ...]
    installer: IndexFile
    inflater: IndexFile | None


def _plain(requirement: Requirement) -> str:
    """`torch==2.3.1` would also match 2.3.1+cu118 on an extra index."""
    exact = [specifier for specifier in requirement.specifier if specifier.operator == "=="]
    if requirement.name in _TORCH_FAMILY and exact and "*" not in exact[0].version:
        return f"{requirement.name}==={exact[0].version}"
    return str(requirement)


def _versions(files: Iterable[IndexFile]) -> dict[str, str]:
    return {file.name: file.version for file in files}


class PythonLocker:
    """`previous` pins are kept where they still fit. `given` are the folders of --source."""

    def __init__(
        self, plan: Plan, downloader: Downloader, previous: Lock | None, given: Mapping[str, Path]
    ) -> None:
        self._plan = plan
        self._downloader = downloader
        self._previous = previous
        self._given = given
        self._solver = PipSolver(downloader, plan.python, plan.glibc, plan.cell.recipe.as_of)
        self._earlier = {source.name: source for source in previous.sources} if previous else {}
        self.projects: dict[str, PackageMetadata] = {}

    def pin_sources(self, unchanged: bool) -> list[Source]:
        pins = []
        for wanted in self._plan.sources:
            kept = self._earlier.get(wanted.name) if unchanged else None
            pins.append(kept or pin_source(self._plan, wanted, self._solver, self._downloader))
            if not wanted.known:
                given = self._given.get(wanted.name)
                project = inspect_source(self._plan, wanted, pins[-1], self._downloader, given)
                self.projects[wanted.name] = project
        return pins

    def lock(self, pins: Sequence[Source], conda: Sequence[CondaPackage]) -> PythonSide:
        if self._plan.torch_source != "conda-forge" and "torch" in provided_by(conda):
            cause = "a package under `conda` brings conda-forge's torch beside the recipe's own"
            fix = "List it under `pip`, or write `torch_from: conda-forge`."
            raise InputError(cause, fix, Location(str(self._plan.file)))
        files = self._solve(self._question(conda))
        self._require_one_torch(files)
        wheels = tuple(file for file in files if file.file.endswith(".whl"))
        sdists = [Source(name=f.name, kind="sdist", sdist=f) for f in files if f not in wheels]
        core = provided_by(package for package in conda if package.core)
        core |= {wheel.name: wheel.version for wheel in wheels if wheel.core}
        sources = [
            self._with_build_needs(source, core, [*pins, *sdists])
            for source in sorted([*pins, *sdists], key=lambda source: source.name)
        ]
        previous = self._previous
        installer = previous.installer if previous else self._solver.solve(Question([INSTALLER]))[0]
        return PythonSide(wheels, tuple(sources), installer, self.inflater())

    def inflater(self) -> IndexFile | None:
        plan, previous = self._plan, self._previous
        kept = previous.inflater if previous else None
        if previous and (not kept or best_wheel([kept.file], plan.python, plan.glibc)):
            return kept
        try:
            return self._solver.solve(Question([INFLATER], only_binary=(":all:",)))[0]
        except EnvbuildError:  # a mirror that lacks it costs only speed
            return None

    def bounds_on(self, conda: Sequence[CondaPackage]) -> list[str]:
        """What the wheels need of conda's packages and do not get, in conda's words."""
        question = self._question(conda)
        fixed = {name: one for name, one in question.provided.items() if name in _TORCH_FAMILY}
        loose = {
            name: (package, version)
            for package in conda
            for name, version in provided_by([package]).items()
            if name not in fixed and re.fullmatch(VERSION_PATTERN, version, re.VERBOSE)
        }
        kept = {**question.preferred, **{name: version for name, (_, version) in loose.items()}}
        chosen = self._solver.versions(replace(question, provided=fixed, preferred=kept))
        return [
            f"{package.name} {'<=' if Version(chosen[name]) < Version(has) else '>='}{chosen[name]}"
            for name, (package, has) in loose.items()
            if Version(chosen.get(name, has)) != Version(has)
        ]

    def _question(self, conda: Sequence[CondaPackage]) -> Question:
        plan = self._plan
        needed = parsed(need for project in self.projects.values() for need in project.requires)
        built = {source.name for source in plan.sources}
        # The recipe chooses torch; a package's own bound on it is reported once it is built.
        requirements = [str(need) for need in needed if need.name not in {"torch", *built}]
        build = "cu" + plan.cuda.replace(".", "") if plan.cuda else "cpu"
        previous = self._previous
        earlier = [source.sdist for source in self._earlier.values() if source.sdist]
        return Question(
            requirements=[*map(_plain, parsed(plan.pip)), *requirements],
            constraints=plan.constraints,
            provided=provided_by(conda),
            excluded={*built, *plan.excluded},
            overrides=plan.overrides,
            preferred=_versions([*(previous.wheels if previous else ()), *earlier]),
            given=self._solver.from_torch_index(plan.torch_index, build)
            if plan.torch_index
            else {},
        )

    def _solve(self, question: Question) -> list[IndexFile]:
        """Take an older wheel over compiling a newer sdist, but build pure Python at its newest."""
        files = self._solver.solve(question)
        judged: set[str] = set()
        while sdists := [f for f in files if not f.file.endswith(".whl") and f.name not in judged]:
            sdist = sdists[0]
            judged.add(sdist.name)
            pin = Source(name=sdist.name, kind="sdist", sdist=sdist)
            project = inspect_source(self._plan, None, pin, self._downloader, None)
            self.projects[sdist.name] = project
            if project.compiles and self._has_binaries(sdist):
                narrower = replace(question, only_binary=(*question.only_binary, sdist.name))
                try:
                    files, question = self._solver.solve(narrower), narrower
                except Unresolved:
                    continue
        return files

    def _has_binaries(self, sdist: IndexFile) -> bool:
        """Without any, asking for a wheel would walk its users back to before they needed it."""
        releases = self._solver.releases(sdist.name)
        return not any(one.is_ready for one in releases if one.version == Version(sdist.version))

    def _require_one_torch(self, files: Sequence[IndexFile]) -> None:
        plan = self._plan
        for file in files:
            if file.name == "torch" and plan.torch_source == "pypi" and Version(file.version).local:
                cause = f"the index gave torch {file.version}, not its plain build"
                raise EnvbuildError(cause, "Check pip's index-url.", Location(str(plan.file)))

    def _build_requires(self, name: str) -> list[Requirement]:
        wanted = (one for one in self._plan.sources if one.name == name)
        project = self.projects.get(name)
        asked = [need for one in wanted for need in one.build_requires]
        return parsed([*asked, *(project.build_requires if project else ())])

    def _with_build_needs(
        self, source: Source, core: Mapping[str, str], sources: Sequence[Source]
    ) -> Source:
        """A package that is built here never comes from the index for another's build."""
        built = {one.name for one in sources}
        needs = {name: parsed(project.requires) for name, project in self.projects.items()}
        asked = self._build_requires(source.name)
        asked += parsed(self._solver.unrun.undeclared(source.sdist))
        graph = {name: {need.name for need in each} & built for name, each in needs.items()}
        first = sorted(reachable({need.name for need in asked} & built, graph) - {source.name})
        asked += [need for name in first for need in needs.get(name, ())]
        files = self._build_with(source, core, [one for one in asked if one.name not in built])
        return source.model_copy(update={"build_with": files, "build_after": tuple(first)})

    def _build_with(
        self, source: Source, core: Mapping[str, str], asked: Sequence[Requirement]
    ) -> tuple[IndexFile, ...]:
        lacking = [
            str(need)
            for need in asked
            if need.name not in _NEVER_FOR_BUILDS
            and not (need.name in core and need.specifier.contains(core[need.name], True))
        ]
        if not lacking:
            return ()
        earlier = self._earlier.get(source.name)
        question = Question(
            lacking,
            self._plan.constraints,
            excluded=_NEVER_FOR_BUILDS,
            preferred=_versions(earlier.build_with if earlier else ()),
            only_binary=(":all:",),
        )
        return tuple(self._solver.solve(question))
