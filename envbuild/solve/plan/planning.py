"""Make every choice that a recipe leaves open."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.report import Finding
from envbuild.knowledge.catalog.entries import Bound
from envbuild.knowledge.catalog.search import by_name, known_package, own_catalog
from envbuild.knowledge.compat.builds import CPU, TorchBuild
from envbuild.knowledge.compat.versions import admits, leading, numbers, overlap
from envbuild.lock.model import CUDA_PARTS, Lock
from envbuild.solve.plan.advice import advice, obstacle
from envbuild.solve.plan.choice import USUAL_PYTHON, BuildQuery, Choice, choose, releases_of, settle
from envbuild.solve.plan.compilers import (
    cuda_runtime,
    gcc_of,
    nvcc_of,
    plan_architectures,
    plan_toolchain,
)
from envbuild.solve.plan.contents import (
    active_bounds,
    asking_for,
    declared_in,
    dependencies_of,
    sort_out,
    tied_to_torch,
)
from envbuild.solve.plan.dev import plan_dev
from envbuild.solve.plan.locked_build import locked_build
from envbuild.solve.plan.model import DevPlan, Plan
from envbuild.solve.plan.sources import project_of
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.loader import Cell, load_cells
from envbuild.solve.recipe.model import Recipe

# The oldest that today's wheels are commonly built for, and that of the default base, Debian 12.
USUAL_GLIBC = "2.28"
BASE_GLIBC = "2.36"


class Impossible(EnvbuildError):
    """A recipe that is well written, but that no build meets."""

    code = "impossible"

    @property
    def finding(self) -> Finding:
        file, line = (self.where.file, self.where.line) if self.where else (None, None)
        return Finding(
            code=self.code, severity="error", cause=self.cause, fix=self.fix, file=file, line=line
        )


def query_of(recipe: Recipe) -> BuildQuery:
    return BuildQuery(
        cuda=recipe.cuda,
        torch=recipe.torch or "",
        source=recipe.torch_from,
        python=recipe.python and leading(recipe.python, 2),
        glibc=recipe.glibc,
        packages=tied_to_torch(dependencies_of(recipe, recipe.python or USUAL_PYTHON)),
        gpus=() if recipe.cuda == CPU else recipe.gpus or (),
        driver=recipe.driver,
    )


def place_of(cell: Cell, *subjects: str) -> Location:
    """The line of the first of these keys or packages that the recipe has."""
    for subject in subjects:
        if entries := cell.recipe.dependencies.get(subject):
            return entries[0].where
        if (known := known_package(subject)) and known.name == subject:
            needed = dependencies_of(cell.recipe, cell.recipe.python or USUAL_PYTHON)
            if subject in needed:
                return needed[subject].where
        if spec := cell.recipe.conda.get(subject):
            return spec.where
        if where := cell.recipe.places.get(subject):
            return where
    return Location(str(cell.file))


def _glibc(recipe: Recipe, needs: list[str]) -> str:
    """What the lock is resolved for. The image must run it too."""
    glibc = recipe.glibc or max([USUAL_GLIBC, *needs], key=numbers)
    return glibc if recipe.base else min(glibc, BASE_GLIBC, key=numbers)


def _own_rows(names: Iterable[str], limits: Iterable[Bound]) -> dict[str, str]:
    own = own_catalog()
    entries = by_name(own.entries)
    return {
        **{name: entries[name].fingerprint() for name in sorted(names) if name in entries},
        **{f"bound {one.bound}": one.fingerprint() for one in limits if one in own.bounds},
    }


def _dev(cell: Cell, dev: DevPlan) -> DevPlan:
    """A package may never reach the code that compiles, but `dev: true` is a promise."""
    if not (cell.recipe.dev and dev.obstacle):
        return dev
    fix = (
        "With CUDA 11 or later, remove `toolchain` if the recipe has one. "
        "Otherwise remove `dev`, and name an image with compilers as `base`."
    )
    error = Impossible(dev.obstacle, fix, place_of(cell, "dev"))
    error.code = "dev-without-compilers"
    raise error


def _plan(cell: Cell, choice: Choice, lock: Lock | None = None) -> Plan:
    recipe, build = cell.recipe, choice.build
    python = recipe.python or choice.python
    dependencies = dependencies_of(recipe, python)
    known = {name: row for name in dependencies if (row := known_package(name))}
    contents = sort_out(cell, dependencies, choice)
    needs = (row.glibcs(dependencies[name].specifier, python) for name, row in known.items())
    # A lock keeps its releases, so those that came later do not raise its glibc.
    kept = lock and [lock.glibc, *(row.glibc for row in known.values() if row.glibc)]
    of_wheels = (one.glibc for one in choice.variants.values() if one.glibc and not lock)
    glibc = _glibc(recipe, [build.glibc, *of_wheels, *(kept or chain.from_iterable(needs))])
    gpus = recipe.gpus or () if build.cuda else ()
    limits = list(active_bounds(build.torch, glibc, dependencies))
    # What gcc compiles needs a C++ library at least as new as that gcc.
    runtime = [f"python {python}.*", f"libstdcxx-ng >={gcc_of(recipe, build)}"]
    dev = _dev(cell, plan_dev(recipe, build, known))
    runtime += dev.shell
    compiled = [source for source in contents.sources if source.kind != "wheels"]
    compiles_cuda = (
        recipe.needs_nvcc
        or not CUDA_PARTS.isdisjoint(dev.parts)
        or any(source.kind != "shipped" or known[source.name].cuda for source in compiled)
    )
    beside = [
        spec
        for source in compiled
        if (row := known.get(source.name))
        for spec in row.toolchain_packages(build.cuda)
    ]
    beside += sorted({spec for source in compiled for spec in source.headers})
    toolchain = plan_toolchain(recipe, build, beside, compiles_cuda=compiles_cuda)
    if compiles_cuda and toolchain.nvcc:
        runtime += cuda_runtime(build, toolchain.nvcc, beside)
    declared = ["torch", "numpy", *declared_in(recipe, dependencies)]
    return Plan(
        name=cell.name,
        meaning=recipe.meaning,
        python=choice.python,
        cuda=build.cuda,
        torch=build.torch,
        torch_source=build.source,
        glibc=glibc,
        driver=recipe.driver if build.cuda else None,
        gpus=tuple(gpu.name for gpu in gpus),
        architectures=plan_architectures(
            (lock and lock.toolchain.nvcc) or nvcc_of(recipe, build), build, gpus
        ),
        conda=tuple(sorted({*runtime, *contents.conda, *map(str, recipe.conda.values())})),
        pip=tuple(sorted(set(contents.pip))),
        torch_index=tuple(sorted(set(contents.torch_index))),
        constraints=tuple(sorted({*(limit.bound for limit in limits), *contents.constraints})),
        sources=tuple(contents.sources),
        apt=tuple(
            sorted({*(recipe.apt or ()), *(one for row in known.values() for one in row.apt)})
        ),
        toolchain=toolchain,
        dev=dev,
        declared={
            name: row.modules if (row := known_package(name)) else () for name in sorted(declared)
        },
        base=recipe.base,
        env=dict(sorted((recipe.env or {}).items())),
        smoke=recipe.smoke or (),
        project=project_of(cell),
        own_rows=_own_rows(["torch", "numpy", *dependencies], limits),
        overrides=tuple(sorted(contents.overrides)),
        excluded=tuple(sorted(set(contents.excluded))),
        locked_wheels=frozenset(wheel.name for wheel in (lock.wheels if lock else ())),
        cell=cell,
        choice=choice,
    )


def _contradiction(cell: Cell, name: str, specifier: str) -> Impossible:
    needed = dependencies_of(cell.recipe, cell.recipe.python or USUAL_PYTHON)
    askers = " and ".join(asking_for(name, needed))
    cause = f"no version meets {name}{specifier}" + f", with the bounds of {askers}" * bool(askers)
    error = Impossible(cause, f"Leave the version of {name} open.", place_of(cell, name))
    error.code = "bound-conflict"
    return error


def _impossible(cell: Cell, query: BuildQuery) -> Impossible:
    for name, specifier in query.packages.items():
        if not overlap(specifier, ""):
            return _contradiction(cell, name, specifier)
    found = obstacle(query)
    cause = f"{cell.label}: {found.cause}" if cell.label else found.cause
    error = Impossible(cause, advice(query), place_of(cell, found.subject, "torch", "cuda"))
    error.code = found.code
    return error


def plan_cell(cell: Cell, channel: tuple[TorchBuild, ...] | None = None) -> Plan:
    """Plan a recipe afresh. With no `channel`, conda-forge's builds are guessed."""
    query = replace(query_of(cell.recipe), channel=channel)
    if choice := choose(query):
        return _plan(cell, choice)
    raise _impossible(cell, query)


def plan_locked(cell: Cell, lock: Lock) -> Plan:
    """The recipe on the lock's own build and releases, even if the tables now lack them."""
    python, build = leading(lock.python, 2), locked_build(lock)
    packages = tied_to_torch(dependencies_of(cell.recipe, python))
    each = (settle(build, python, {name: specifier}) for name, specifier in packages.items())
    settled = list(filter(None, each))
    ready = {name: version for one in settled for name, version in one.ready.items()}
    variants = {name: variant for one in settled for name, variant in one.variants.items()}
    releases = {name: release for one in settled for name, release in one.releases.items()}
    locked = {source.name: source.version for source in lock.sources}
    for name in packages.keys() - ready.keys() - variants.keys():
        if (row := known_package(name)) and row.from_source:
            kept = releases_of(row, f"=={locked[name]}") if locked.get(name) else []
            # One that an older catalog left to pip's index may fit no release.
            if release := next(iter(kept), None) or releases.get(name):
                releases[name] = release
            elif name in locked:
                releases[name] = row.releases[0]
    return _plan(cell, Choice(build, python, ready, releases, variants), lock)


def _settled(cell: Cell, build: TorchBuild, earlier: Choice) -> Choice:
    """Choose the packages' versions for this build, keeping earlier releases that still fit."""
    packages = tied_to_torch(dependencies_of(cell.recipe, earlier.python))
    choice = settle(build, earlier.python, packages)
    if choice is None:
        query = replace(query_of(cell.recipe), cuda=build.cuda or CPU, torch=f"=={build.torch}")
        query = replace(query, source=build.source, python=earlier.python)
        channel = (replace(build, confirmed=True),) if build.source == "conda-forge" else None
        raise _impossible(cell, replace(query, channel=channel))
    releases = dict(choice.releases)
    for name, release in earlier.releases.items():
        if name not in choice.ready and admits(packages[name], release.version):
            releases[name] = release
    return replace(choice, releases=releases)


def plan_on(plan: Plan, build: TorchBuild) -> Plan:
    """Plan again on the same torch, now that it is known which libraries come ready made for it."""
    return _plan(plan.cell, _settled(plan.cell, build, plan.choice))


def plan_wider(plan: Plan, implied: Iterable[Dependency], *, needs_nvcc: bool) -> Plan:
    """Plan again on the same build, with what its packages turn out to need."""
    recipe, build = plan.cell.recipe, plan.choice.build
    wider = replace(recipe, implied=(*recipe.implied, *implied), needs_nvcc=needs_nvcc)
    cell = replace(plan.cell, recipe=wider)
    unasked = build
    if build.source == "conda-forge":  # the channel may have the new packages
        unasked = replace(build, listed=False, confirmed=False)
    return _plan(cell, replace(_settled(cell, unasked, plan.choice), build=build))


def load_cell(argument: str) -> Cell:
    """`argument` is a name, a file or a folder; `ARGUMENT@CELL` picks one cell of a matrix."""
    first, *others = cells = load_cells(argument)
    if others:
        labels = ", ".join(str(cell.label) for cell in cells)
        fix = f"Pick one, like {argument}@{first.label}. Its cells are {labels}."
        raise InputError(f"{argument} is a matrix of {len(cells)} environments", fix)
    return first


def load_plans(argument: str) -> tuple[Plan, ...]:
    """As a first lock would choose them."""
    return tuple(map(plan_cell, load_cells(argument)))


def load_plan(argument: str) -> Plan:
    return plan_cell(load_cell(argument))
