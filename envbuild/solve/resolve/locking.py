"""Run the solvers in turn, and put their answers together into a lock."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.events import note, warn
from envbuild.core.files import key_of
from envbuild.core.platform import Platform
from envbuild.knowledge.compat.builds import ReadyBuild
from envbuild.knowledge.compat.versions import leading
from envbuild.lock.cross import require_buildable
from envbuild.lock.model import (
    CondaPackage,
    CrossTools,
    DebianPackage,
    Dev,
    IndexFile,
    Lock,
    Source,
    Toolchain,
    Torch,
)
from envbuild.lock.provided import provided_by
from envbuild.solve.plan.completing import completed
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.sources import sources_question
from envbuild.solve.resolve.at_hand import NeedsNetwork
from envbuild.solve.resolve.channel import Channel, all_compiled, conda_bounds
from envbuild.solve.resolve.conda import CondaSolver, fits
from envbuild.solve.resolve.cross import lock_cross_tools, lock_nvcc_wheels
from envbuild.solve.resolve.debian import BASE, SECURITY_SUITE, SUITE, DebianSuite
from envbuild.solve.resolve.implied import with_needs_of_sources, with_needs_of_wheels
from envbuild.solve.resolve.python import PythonLocker, PythonPins
from envbuild.solve.resolve.upgrading import KEEP_CONDA, NEWEST, dates_question
from envbuild.store.downloads import Downloader
from envbuild.store.uv import Unresolved

# The compilers' packages are headers and programs, but they depend on gigabytes of libraries
# that the environment's torch brings already.
_RUNTIME_ONLY = (
    "libcublas",
    "libcusparse",
    "libcusolver",
    "libcurand",
    "libnvjitlink",
    "cuda-nvrtc",
)


def _questions(plan: Plan) -> dict[str, str]:
    """Hash what each solver is asked. Locking again keeps each part whose hash is the same."""
    questions = {
        "conda": key_of(sorted(plan.conda), plan.constraints, plan.glibc, plan.cuda),
        "toolchain": key_of(sorted(plan.toolchain.conda), plan.glibc, plan.cuda),
        "debian": key_of(
            SUITE, SECURITY_SUITE, BASE, sorted(plan.apt), sorted(plan.toolchain.debian)
        ),
        "sources": sources_question(plan),
    }
    if plan.platform is Platform.AARCH64:
        # The same words ask for other files there, so no part of an x86-64 lock is kept.
        for part in ("conda", "debian", "sources"):
            questions[part] = key_of(questions[part], plan.platform)
        toolchain = plan.toolchain
        questions["toolchain"] = key_of(questions["toolchain"], toolchain.wheels, toolchain.builder)
    if plan.dev.headers:
        questions["headers"] = key_of(plan.dev.headers, plan.glibc)
    return questions | dates_question(plan)


def nearest_lock(plan: Plan, locks: Iterable[Lock]) -> Lock | None:
    """Pick another recipe's lock to start from, so that the two share files, layers and wheels."""
    asked, torch = _questions(plan), _torch(plan)
    alike = []
    for lock in locks:
        if (lock.torch, leading(lock.python, 2), lock.platform) == (
            torch,
            plan.python,
            plan.platform,
        ):
            alike.append(lock)
    return max(alike, key=lambda lock: len(lock.asked.items() & asked.items()), default=None)


def _torch(plan: Plan) -> Torch:
    return Torch(version=plan.torch, cuda=plan.cuda, source=plan.torch_source)


def resolve(
    plan: Plan,
    downloader: Downloader,
    previous: Lock | None,
    given: Mapping[str, Path],
    channel: Channel | None = None,
) -> Lock:
    """Lock `plan`, keeping what still fits of `previous`."""
    require_buildable(plan.platform)
    channel = channel or Channel(downloader)
    plan = channel.settle(plan)
    try:
        return _lock_or_widen(plan, downloader, previous, given, channel)
    except Unresolved:
        # A ready-made build holds its dependencies to narrower versions than its source does.
        if compiled := all_compiled(plan):
            with suppress(EnvbuildError):
                lock = _lock_or_widen(compiled, downloader, previous, given, channel)
                names = ", ".join(plan.choice.ready_builds)
                note(f"conda-forge's {names} conflicts with the recipe, so it is compiled")
                return lock
        raise


def _lock_or_widen(
    plan: Plan,
    downloader: Downloader,
    previous: Lock | None,
    given: Mapping[str, Path],
    channel: Channel,
) -> Lock:
    """Lock the plan, and start again with a wider one if its packages turn out to need more."""
    outcome = _PlanLocker(plan, downloader, previous, given).run()
    if isinstance(outcome, Plan):
        return resolve(outcome, downloader, previous, given, channel)
    return outcome


class _DebianPins(NamedTuple):
    time: str
    base: tuple[DebianPackage, ...]
    apt: tuple[DebianPackage, ...]
    nvcc: tuple[DebianPackage, ...]


class _PlanLocker:
    """One pass through the solvers."""

    def __init__(
        self, plan: Plan, downloader: Downloader, previous: Lock | None, given: Mapping[str, Path]
    ) -> None:
        self._plan = plan
        self._downloader = downloader
        self._previous = previous
        self._asked = _questions(plan)
        self._conda = CondaSolver(downloader, plan.glibc, plan.cuda, plan.platform)
        self._builders_conda = self._conda
        if self._is_across:
            self._builders_conda = CondaSolver(downloader, plan.glibc, None, plan.toolchain.builder)
        self._python = PythonLocker(plan, downloader, previous, given)

    @property
    def _is_across(self) -> bool:
        return self._plan.toolchain.builder is not self._plan.platform

    def run(self) -> Lock | Plan:
        """Return the lock, or else a wider plan that has to be locked in its place."""
        plan = self._plan
        # Sources go first: a wrong address is the likeliest fault, and the quickest to find.
        pins = self._python.pin_sources(unchanged=bool(self._reusable("sources")))
        if wider := with_needs_of_sources(plan, self._python.projects):
            return wider
        micromamba, solver = self._lock_micromambas()
        conda, python = self._lock_environment(solver, pins)
        if wider := self._with_needs_of(python):
            return wider

        compilers, nvcc_wheels = self._lock_compilers(solver)
        headers = self._lock_headers(solver)
        if plan.dev.obstacle:
            warn(f"{plan.dev.obstacle}; the machine that runs it must have its own")
        debian = self._lock_debian()
        lock = Lock(
            platform=plan.platform,
            recipe=plan.meaning,
            asked=self._asked,
            python=next(package.version for package in conda if package.name == "python"),
            glibc=plan.glibc,
            torch=_torch(plan),
            micromamba=micromamba,
            installer=python.installer,
            inflater=python.inflater,
            conda=conda,
            wheels=python.wheels,
            sources=python.sources,
            toolchain=Toolchain(
                nvcc=plan.toolchain.nvcc, conda=compilers, debian=debian.nvcc, wheels=nvcc_wheels
            ),
            cross=self._lock_cross_tools(solver, compilers),
            dev=Dev(parts=plan.dev.parts, headers=headers, for_projects=bool(plan.cell.recipe.dev)),
            debian_suite=SUITE,
            debian_time=debian.time,
            base=debian.base,
            apt=debian.apt,
        )
        return completed(lock, plan)

    def _reusable(self, part: str) -> Lock | None:
        """Return the previous lock if it answered the same question for this part."""
        if self._previous and self._previous.asked.get(part) == self._asked[part]:
            return self._previous
        return None

    def _lock_micromambas(self) -> tuple[CondaPackage, CondaPackage]:
        """Pin the environment's micromamba, and the one that runs on this machine."""
        previous = self._previous
        if previous and previous.platform is not self._plan.platform:
            previous = None
        own = previous.micromamba if previous else self._conda.micromamba()
        if not self._is_across:
            return own, own
        if previous and previous.cross:
            return own, previous.cross.micromamba
        return own, self._builders_conda.micromamba()

    def _lock_cross_tools(
        self, micromamba: CondaPackage, compilers: tuple[CondaPackage, ...]
    ) -> CrossTools | None:
        if not self._is_across:
            return None
        if previous := self._reusable("toolchain"):
            return previous.cross
        return lock_cross_tools(self._plan, self._downloader, micromamba, compilers)

    def _lock_environment(
        self, micromamba: CondaPackage, pins: list[Source]
    ) -> tuple[tuple[CondaPackage, ...], PythonPins]:
        """Solve conda's packages, and then the wheels around them."""
        ready_builds = self._plan.choice.ready_builds.values()
        bounds = [*conda_bounds(self._plan), *(build.spec for build in ready_builds)]
        specs = [*self._plan.conda, "pip", "setuptools", "wheel"]
        previous = self._reusable("conda")
        conda = previous.conda if previous else ()
        locked_files = {package.file for package in conda}
        if not conda or any(build.file not in locked_files for build in ready_builds):
            conda = self._solve_conda(micromamba, specs, bounds)
        elif any(package.version == NEWEST for package in conda):
            kept = [f"{one.name} =={one.version}" for one in conda if one.version != NEWEST]
            conda = self._conda.solve(micromamba, specs, [*bounds, *kept])
        duplicates = provided_by(conda).keys() & {pin.name for pin in pins}
        if ready_builds and duplicates:
            raise Unresolved(f"conda-forge's packages bring a second {min(duplicates)}")
        try:
            return conda, self._python.lock(pins, conda)
        except Unresolved as error:  # conda chose first, knowing nothing of what the wheels need
            if self._downloader.offline:
                error.fix = self._python.offline_advice()
                raise
            unmet = self._python.bounds_on(conda)
            if not unmet:
                raise
            conda = self._conda.solve(micromamba, specs, [*bounds, *unmet])
            return conda, self._python.lock(pins, conda)

    def _solve_conda(
        self, micromamba: CondaPackage, specs: list[str], bounds: list[str]
    ) -> tuple[CondaPackage, ...]:
        """Solve conda's packages. After `add` or `remove`, first try to move none of the others."""
        previous = self._previous
        if previous and KEEP_CONDA in previous.asked and previous.platform is self._plan.platform:
            listed, kept = self._plan.cell.recipe.conda, []
            for package in previous.conda:
                if package.name not in listed or fits(package, str(listed[package.name])):
                    kept.append(ReadyBuild.of_file(package.file).spec)
            with suppress(Unresolved):
                return self._conda.solve(micromamba, specs, [*bounds, *kept])
        return self._conda.solve(micromamba, specs, bounds)

    def _with_needs_of(self, python: PythonPins) -> Plan | None:
        """Return a wider plan if what uv chose needs a library of the catalog, or nvcc."""
        chosen, projects = list(python.wheels), {}
        for source in python.sources:
            if source.sdist:
                chosen.append(source.sdist)
            if source.name in self._python.projects:
                projects[source.name] = self._python.projects[source.name]
        plan = self._plan
        return with_needs_of_wheels(plan, chosen) or with_needs_of_sources(plan, projects)

    def _lock_compilers(
        self, micromamba: CondaPackage
    ) -> tuple[tuple[CondaPackage, ...], tuple[IndexFile, ...]]:
        """Pin the compilers' conda packages and wheels, for the machine that builds."""
        if previous := self._reusable("toolchain"):
            return previous.toolchain.conda, previous.toolchain.wheels
        specs = self._plan.toolchain.conda
        unneeded = set(_RUNTIME_ONLY) - {spec.split()[0] for spec in specs}
        solved = self._builders_conda.solve(micromamba, specs)
        needed = tuple(package for package in solved if package.name not in unneeded)
        return needed, lock_nvcc_wheels(self._plan, self._downloader)

    def _lock_headers(self, micromamba: CondaPackage) -> tuple[CondaPackage, ...]:
        """Pin the further CUDA headers that stay in the environment, without what they need."""
        specs = self._plan.dev.headers
        if not specs:
            return ()
        if previous := self._reusable("headers"):
            return previous.dev.headers
        solved = self._conda.solve(micromamba, specs)
        return tuple(package for package in solved if package.name in specs)

    def _lock_debian(self) -> _DebianPins:
        if previous := self._reusable("debian"):
            nvcc = previous.toolchain.debian
            return _DebianPins(previous.debian_time, previous.base, previous.apt, nvcc)
        if self._downloader.offline:
            raise NeedsNetwork("Debian's packages")
        suite = DebianSuite(self._downloader, self._plan.platform)
        base, apt = suite.system(self._plan.apt, Location(str(self._plan.file)))
        return _DebianPins(suite.time, base, apt, suite.alone(self._plan.toolchain.debian))
