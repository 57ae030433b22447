"""Make every choice that a recipe leaves open."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.platform import Platform
from envbuild.core.report import Finding
from envbuild.knowledge.catalog.entries import Bound, KnownPackage
from envbuild.knowledge.catalog.releases import CatalogRelease, Variant
from envbuild.knowledge.catalog.search import by_name, known_package, own_catalog
from envbuild.knowledge.compat.builds import CPU, TorchBuild
from envbuild.knowledge.compat.versions import admits, leading, numbers, overlap
from envbuild.lock.model import CUDA_PARTS, Lock
from envbuild.solve.plan.advice import advice, obstacle
from envbuild.solve.plan.choice import (
    USUAL_PYTHON,
    BuildQuery,
    Choice,
    choose,
    choose_packages,
    releases_of,
)
from envbuild.solve.plan.compilers import (
    cuda_runtime,
    gcc_of,
    nvcc_of,
    plan_architectures,
    plan_toolchain,
)
from envbuild.solve.plan.dev import plan_dev
from envbuild.solve.plan.locked_build import locked_build
from envbuild.solve.plan.model import DevPlan, Plan, SourcePlan
from envbuild.solve.plan.requirements import (
    active_bounds,
    declared_in,
    dependencies_of,
    packages_needing,
    tied_to_torch,
)
from envbuild.solve.plan.sorting import sort_packages
from envbuild.solve.plan.sources import project_of
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.loader import Cell, load_cells
from envbuild.solve.recipe.model import Recipe

# The oldest that today's wheels are commonly built for, and that of the default base, Debian 12.
USUAL_GLIBC = "2.28"
BASE_GLIBC = "2.36"


class Impossible(EnvbuildError):
    """A recipe is well written, but no build meets it."""

    def __init__(
        self, cause: str, fix: str = "", where: Location | None = None, code: str = "impossible"
    ) -> None:
        super().__init__(cause, fix, where)
        self.code = code

    @property
    def finding(self) -> Finding:
        """Return the error as `envbuild check` reports it."""
        file, line = (self.where.file, self.where.line) if self.where else (None, None)
        return Finding(
            code=self.code, severity="error", cause=self.cause, fix=self.fix, file=file, line=line
        )


def query_of(recipe: Recipe) -> BuildQuery:
    """Return what the recipe demands of a build of torch."""
    return BuildQuery(
        cuda=recipe.cuda,
        torch=recipe.torch or "",
        source=recipe.torch_from,
        python=recipe.python and leading(recipe.python, 2),
        glibc=recipe.glibc,
        packages=tied_to_torch(dependencies_of(recipe, recipe.python or USUAL_PYTHON)),
        gpus=() if recipe.cuda == CPU else recipe.gpus or (),
        driver=recipe.driver,
        platform=recipe.runs_on,
    )


def place_of(cell: Cell, *subjects: str) -> Location:
    """Return the line of the first of these keys or packages that the recipe has."""
    for subject in subjects:
        if entries := cell.recipe.dependencies.get(subject):
            return entries[0].where
        known = known_package(subject)
        if known and known.name == subject:  # another package may have brought it in
            needed = dependencies_of(cell.recipe, cell.recipe.python or USUAL_PYTHON)
            if subject in needed:
                return needed[subject].where
        if spec := cell.recipe.conda.get(subject):
            return spec.where
        if where := cell.recipe.places.get(subject):
            return where
    return Location(str(cell.file))


def _catalog_entries(names: Iterable[str]) -> dict[str, KnownPackage]:
    entries = {name: known_package(name) for name in names}
    return {name: entry for name, entry in entries.items() if entry}


def _choose_glibc(
    recipe: Recipe, choice: Choice, dependencies: Mapping[str, Dependency], lock: Lock | None
) -> str:
    """Choose the glibc to lock for: new enough for the packages, but no newer than the image's."""
    entries = _catalog_entries(dependencies)
    needed = [USUAL_GLIBC, choice.build.glibc]
    if lock:
        # A lock keeps its releases, so those that came later do not raise its glibc.
        needed.append(lock.glibc)
        needed += [entry.glibc for entry in entries.values() if entry.glibc]
    else:
        needed += [variant.glibc for variant in choice.variants.values() if variant.glibc]
        for name, entry in entries.items():
            needed += entry.glibcs(dependencies[name].specifier, recipe.python or choice.python)
    glibc = recipe.glibc or max(needed, key=numbers)
    return glibc if recipe.base else min(glibc, BASE_GLIBC, key=numbers)


def _own_rows(names: Iterable[str], bounds: Iterable[Bound]) -> dict[str, str]:
    """Return a hash of each of these packages and bounds that the user's own catalog defines."""
    own = own_catalog()
    entries = by_name(own.entries)
    hashes = {name: entries[name].fingerprint() for name in sorted(names) if name in entries}
    for bound in bounds:
        if bound in own.bounds:
            hashes[f"bound {bound.bound}"] = bound.fingerprint()
    return hashes


def _require_compilers_for_dev(cell: Cell, dev: DevPlan) -> None:
    """Refuse `dev: true` if the compilers cannot stay in the environment.

    A package that lacks them gets only a warning, since it may never reach the code that compiles.
    """
    if cell.recipe.dev and dev.obstacle:
        fix = (
            "With CUDA 11 or later, remove `toolchain` if the recipe has one. "
            "Otherwise remove `dev`, and name an image with compilers as `base`."
        )
        if cell.recipe.runs_on is Platform.AARCH64:
            fix = "Remove `dev`, and list your own extension under `packages` to have it compiled."
        raise Impossible(dev.obstacle, fix, place_of(cell, "dev"), "dev-without-compilers")


def _toolchain_extras(compiled: Sequence[SourcePlan], cuda: str | None) -> list[str]:
    """List the conda packages that the sources need beside the compilers."""
    from_catalog, headers = [], set[str]()
    for source in compiled:
        if entry := known_package(source.name):
            from_catalog.extend(entry.toolchain_packages(cuda))
        headers.update(source.headers)
    return [*from_catalog, *sorted(headers)]


def _plan(cell: Cell, choice: Choice, lock: Lock | None = None) -> Plan:
    """Work out all that follows from a choice. `lock` is the lock that the plan follows, if any."""
    recipe, build = cell.recipe, choice.build
    python = recipe.python or choice.python
    dependencies = dependencies_of(recipe, python)
    entries = _catalog_entries(dependencies)
    packages = sort_packages(cell, dependencies, choice)
    glibc = _choose_glibc(recipe, choice, dependencies, lock)
    bounds = list(active_bounds(build.torch, glibc, dependencies))
    gpus = (recipe.gpus or ()) if build.cuda else ()

    dev = plan_dev(recipe, build, entries)
    _require_compilers_for_dev(cell, dev)
    compiled = [source for source in packages.sources if source.kind != "wheels"]
    compiles_cuda = (
        recipe.needs_nvcc
        or not CUDA_PARTS.isdisjoint(dev.parts)
        or any(source.kind != "shipped" or entries[source.name].cuda for source in compiled)
    )
    extras = _toolchain_extras(compiled, build.cuda)
    toolchain = plan_toolchain(recipe, build, choice.python, extras, compiles_cuda=compiles_cuda)
    locked_nvcc = lock.toolchain.nvcc if lock else None

    conda = {f"python {python}.*", *dev.shell, *packages.conda, *map(str, recipe.conda.values())}
    # What gcc compiles needs a C++ library at least as new as that gcc.
    conda.add(f"libstdcxx-ng >={gcc_of(recipe, build)}")
    if compiles_cuda and toolchain.nvcc:
        conda.update(cuda_runtime(build, toolchain.nvcc, extras))
    apt = set(recipe.apt or ())
    for entry in entries.values():
        apt.update(entry.apt)
    declared = {}
    for name in sorted(["torch", "numpy", *declared_in(recipe, dependencies)]):
        known = known_package(name)
        declared[name] = known.modules if known else ()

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
        architectures=plan_architectures(locked_nvcc or nvcc_of(recipe, build), build, gpus),
        conda=tuple(sorted(conda)),
        pip=tuple(sorted(set(packages.pip))),
        torch_index=tuple(sorted(set(packages.torch_index))),
        constraints=tuple(sorted({*(bound.bound for bound in bounds), *packages.constraints})),
        sources=tuple(packages.sources),
        apt=tuple(sorted(apt)),
        toolchain=toolchain,
        dev=dev,
        declared=declared,
        base=recipe.base,
        env=dict(sorted((recipe.env or {}).items())),
        smoke=recipe.smoke or (),
        project=project_of(cell),
        own_rows=_own_rows(["torch", "numpy", *dependencies], bounds),
        overrides=tuple(sorted(packages.overrides)),
        excluded=tuple(sorted(set(packages.excluded))),
        locked_wheels=frozenset(wheel.name for wheel in (lock.wheels if lock else ())),
        cell=cell,
        choice=choice,
    )


def _contradiction(cell: Cell, name: str, specifier: str) -> Impossible:
    """Return the error for a package whose bounds leave no version."""
    dependencies = dependencies_of(cell.recipe, cell.recipe.python or USUAL_PYTHON)
    cause = f"no version meets {name}{specifier}"
    if dependents := " and ".join(packages_needing(name, dependencies)):
        cause += f", with the bounds of {dependents}"
    fix = f"Leave the version of {name} open."
    return Impossible(cause, fix, place_of(cell, name), "bound-conflict")


def _impossible(cell: Cell, query: BuildQuery) -> Impossible:
    """Return the error that says why nothing meets the query, and what would."""
    for name, specifier in query.packages.items():
        if not overlap(specifier, ""):
            return _contradiction(cell, name, specifier)
    reason = obstacle(query)
    cause = f"{cell.label}: {reason.cause}" if cell.label else reason.cause
    where = place_of(cell, reason.subject, "torch", "cuda")
    return Impossible(cause, advice(query), where, reason.code)


def plan_cell(cell: Cell, channel: tuple[TorchBuild, ...] | None = None) -> Plan:
    """Plan a recipe afresh. With no `channel`, conda-forge's builds are guessed."""
    query = replace(query_of(cell.recipe), channel=channel)
    if choice := choose(query):
        return _plan(cell, choice)
    raise _impossible(cell, query)


def plan_locked(cell: Cell, lock: Lock) -> Plan:
    """Plan the recipe on the lock's own build and releases, even if the tables now lack them."""
    python, build = leading(lock.python, 2), locked_build(lock)
    packages = tied_to_torch(dependencies_of(cell.recipe, python))
    ready: dict[str, str] = {}
    variants: dict[str, Variant] = {}
    releases: dict[str, CatalogRelease] = {}
    # Each package is settled alone, so that one which no longer fits does not lose the others.
    for name, specifier in packages.items():
        if choice := choose_packages(build, python, {name: specifier}):
            ready.update(choice.ready)
            variants.update(choice.variants)
            releases.update(choice.releases)

    for source in lock.sources:
        name, entry = source.name, known_package(source.name)
        is_compiled = name in packages and name not in ready and name not in variants
        if not (is_compiled and entry and entry.from_source):
            continue
        locked = releases_of(entry, f"=={source.version}") if source.version else []
        if locked:
            releases[name] = locked[0]
        else:  # a package that an older catalog left to pip's index may fit no release
            releases.setdefault(name, entry.releases[0])
    return _plan(cell, Choice(build, python, ready, releases, variants), lock)


def _settled(cell: Cell, build: TorchBuild, earlier: Choice) -> Choice:
    """Choose the packages' versions for this build, keeping earlier releases that still fit."""
    packages = tied_to_torch(dependencies_of(cell.recipe, earlier.python))
    choice = choose_packages(build, earlier.python, packages)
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
    """Load one environment. For a matrix, `argument` must pick a cell, as `RECIPE@CELL`."""
    first, *others = cells = load_cells(argument)
    if others:
        labels = ", ".join(str(cell.label) for cell in cells)
        fix = f"Pick one, like {argument}@{first.label}. Its cells are {labels}."
        raise InputError(f"{argument} is a matrix of {len(cells)} environments", fix)
    return first
