"""Recipe in, lock out."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.events import note, warn
from envbuild.core.files import key_of
from envbuild.knowledge.compat.versions import leading
from envbuild.lock.model import CondaPackage, Dev, Lock, Toolchain, Torch
from envbuild.lock.provided import provided_by
from envbuild.solve.plan.locking import completed
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.sources import sources_question
from envbuild.solve.resolve.channel import Channel, all_compiled, conda_bounds
from envbuild.solve.resolve.conda import CondaSolver
from envbuild.solve.resolve.debian import BASE, SECURITY_SUITE, SUITE, DebianSuite
from envbuild.solve.resolve.implied import with_needs_of_sources, with_needs_of_wheels
from envbuild.solve.resolve.python import PythonLocker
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
    return {
        "conda": key_of(sorted(plan.conda), plan.constraints, plan.glibc, plan.cuda),
        "toolchain": key_of(sorted(plan.toolchain.conda), plan.glibc, plan.cuda),
        "debian": key_of(
            SUITE, SECURITY_SUITE, BASE, sorted(plan.apt), sorted(plan.toolchain.debian)
        ),
        "sources": sources_question(plan),
        **({"headers": key_of(plan.dev.headers, plan.glibc)} if plan.dev.headers else {}),
    }


def nearest(plan: Plan, locks: Iterable[Lock]) -> Lock | None:
    """Another recipe's lock to start from, so that the two share files, layers and wheels."""
    asked, torch = _questions(plan), _torch(plan)
    alike = (one for one in locks if (one.torch, leading(one.python, 2)) == (torch, plan.python))
    return max(alike, key=lambda one: len(one.asked.items() & asked.items()), default=None)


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
    channel = channel or Channel(downloader)
    plan = channel.settle(plan)
    try:
        return _resolve(plan, downloader, previous, given, channel)
    except Unresolved:
        # A ready-made build holds its dependencies to narrower versions than its source does.
        if compiled := all_compiled(plan):
            with suppress(EnvbuildError):
                lock = _resolve(compiled, downloader, previous, given, channel)
                names = ", ".join(plan.choice.ready_builds)
                note(f"conda-forge's {names} conflicts with the recipe, so it is compiled")
                return lock
        raise


def _resolve(
    plan: Plan,
    downloader: Downloader,
    previous: Lock | None,
    given: Mapping[str, Path],
    channel: Channel,
) -> Lock:
    asked = _questions(plan)

    def kept(part: str) -> Lock | None:
        return previous if previous and previous.asked.get(part) == asked[part] else None

    solver = CondaSolver(downloader, plan.glibc, plan.cuda)

    # Sources go first: a wrong address is the likeliest fault, and the quickest to find.
    python = PythonLocker(plan, downloader, previous, given)
    pins = python.pin_sources(unchanged=bool(kept("sources")))

    if wider := with_needs_of_sources(plan, python.projects):
        return resolve(wider, downloader, previous, given, channel)

    micromamba = previous.micromamba if previous else solver.micromamba()
    ready = plan.choice.ready_builds.values()
    bounds = [*conda_bounds(plan), *(build.spec for build in ready)]
    specs = [*plan.conda, "pip", "setuptools", "wheel"]
    conda = old.conda if (old := kept("conda")) else ()
    if not conda or not {build.file for build in ready} <= {package.file for package in conda}:
        conda = solver.solve(micromamba, specs, bounds)
    if ready and (twins := provided_by(conda).keys() & {pin.name for pin in pins}):
        raise Unresolved(f"conda-forge's packages bring a second {min(twins)}")
    try:
        side = python.lock(pins, conda)
    except Unresolved:  # conda chose first, knowing nothing of what the wheels need
        if not (unmet := python.bounds_on(conda)):
            raise
        conda = solver.solve(micromamba, specs, [*bounds, *unmet])
        side = python.lock(pins, conda)

    chosen = (*side.wheels, *(source.sdist for source in side.sources if source.sdist))
    built = {source.name: python.projects.get(source.name) for source in side.sources}
    projects = {name: project for name, project in built.items() if project}
    if wider := with_needs_of_wheels(plan, chosen) or with_needs_of_sources(plan, projects):
        return resolve(wider, downloader, previous, given, channel)

    if old := kept("toolchain"):
        compilers = old.toolchain.conda
    else:
        solved = solver.solve(micromamba, plan.toolchain.conda)
        unneeded = set(_RUNTIME_ONLY) - {spec.split()[0] for spec in plan.toolchain.conda}
        compilers = tuple(package for package in solved if package.name not in unneeded)

    headers: tuple[CondaPackage, ...] = ()
    if plan.dev.headers and (old := kept("headers")):
        headers = old.dev.headers
    elif plan.dev.headers:
        solved = solver.solve(micromamba, plan.dev.headers)
        headers = tuple(package for package in solved if package.name in plan.dev.headers)
    if plan.dev.obstacle:
        warn(f"{plan.dev.obstacle}; the machine that runs it must have its own")

    if old := kept("debian"):
        time, base, apt, nvcc = old.debian_time, old.base, old.apt, old.toolchain.debian
    else:
        suite = DebianSuite(downloader)
        base, apt = suite.system(plan.apt, Location(str(plan.file)))
        time, nvcc = suite.time, suite.alone(plan.toolchain.debian)

    lock = Lock(
        recipe=plan.meaning,
        asked=asked,
        python=next(package.version for package in conda if package.name == "python"),
        glibc=plan.glibc,
        torch=_torch(plan),
        micromamba=micromamba,
        installer=side.installer,
        inflater=side.inflater,
        conda=conda,
        wheels=side.wheels,
        sources=side.sources,
        toolchain=Toolchain(nvcc=plan.toolchain.nvcc, conda=compilers, debian=nvcc),
        dev=Dev(parts=plan.dev.parts, headers=headers, for_projects=bool(plan.cell.recipe.dev)),
        debian_suite=SUITE,
        debian_time=time,
        base=base,
        apt=apt,
    )
    return completed(lock, plan)
