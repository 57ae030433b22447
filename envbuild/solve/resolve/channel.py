"""Replace a plan's guesses about conda-forge with what the user's own channel offers.

It takes two steps. The first chooses torch and Python from the channel's index. The second looks
for a ready-made build of each library, which must install beside that torch and have machine code
for the recipe's GPUs. A library that has none is compiled.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from packaging.requirements import Requirement
from rattler import RepoDataRecord

from envbuild.core.events import note
from envbuild.core.platform import Platform
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.builds import COMPANIONS, ReadyBuild, TorchBuild, builds
from envbuild.knowledge.compat.versions import admits_loosely, leading, numbers
from envbuild.lock.model import Lock
from envbuild.lock.provided import conda_name, index_name
from envbuild.solve.plan.choice import BuildQuery, Choice, Pick, choose
from envbuild.solve.plan.locked_build import locked_build
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.planning import (
    BASE_GLIBC,
    USUAL_GLIBC,
    Impossible,
    plan_cell,
    plan_on,
    query_of,
)
from envbuild.solve.plan.requirements import dependencies_of, tied_to_torch
from envbuild.solve.plan.sorting import conda_spec
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.resolve.at_hand import NeedsNetwork
from envbuild.solve.resolve.machine_code import machine_code_of
from envbuild.solve.resolve.offers import Offers
from envbuild.store.conda_index import CondaIndex, locked_package, spec_name, virtual_packages
from envbuild.store.downloads import Downloader

# Each try downloads a package, and builds of one version seldom differ in their GPUs.
_MOST_DOWNLOADS = 3


def _may_be_offered(name: str) -> bool:
    """Return whether the catalog, or a row of the user's own, says that conda-forge builds it."""
    entry = known_package(name)
    if entry and (entry.conda_forge or entry.kind == "torch"):
        return True
    return any(build.source == "conda-forge" and name in build.offers for build in builds())


def conda_bounds(plan: Plan) -> list[str]:
    """List what must hold for a conda package if it is present, in conda's words."""
    bounds = map(Requirement, plan.constraints)
    return [f"{bound.name} {bound.specifier}".replace("===", "==") for bound in bounds]


class Channel:
    """This asks conda-forge for ready-made builds, and remembers the answers.

    `stored` is the recipe's last lock. What it chose is kept without asking, if it still fits.
    """

    def __init__(
        self, downloader: Downloader, stored: Lock | None = None, patience: float | None = None
    ) -> None:
        self._downloader = downloader
        self._stored = stored
        # The seconds to wait for the channel's index.
        self._patience = patience
        self._offers: dict[tuple[frozenset[str], str], Offers] = {}

    @cached_property
    def _index(self) -> CondaIndex:
        if self._downloader.offline:
            raise NeedsNetwork("conda-forge's builds")
        return CondaIndex(self._downloader.cache, Platform.X86_64)  # ARM takes no torch from there

    def _ask(self, names: Iterable[str], glibc: str | None) -> Offers:
        """Return the channel's files of torch, of its companions, and of these libraries."""
        libraries = frozenset(filter(_may_be_offered, {*names, *COMPANIONS}))
        glibc = glibc or BASE_GLIBC
        if (libraries, glibc) not in self._offers:
            asked = ["pytorch", *map(conda_name, sorted(libraries))]
            records = self._index.records(asked, self._patience)
            self._offers[libraries, glibc] = Offers(records, glibc)
        return self._offers[libraries, glibc]

    def torch_builds(
        self, query: BuildQuery, pick: Pick, glibc: str = USUAL_GLIBC
    ) -> tuple[TorchBuild, ...]:
        """List the channel's builds of torch, each with its versions of the query's packages.

        A mirror may list a build and lack what that needs. So builds are left out until the one
        that `pick` takes can be installed.
        """
        channel = tuple(self._ask(query.packages, query.glibc).builds())
        while True:
            choice = pick(channel)
            if not choice or not any(build is choice.build for build in channel):
                return channel
            if self._installs(choice, query.glibc or max(glibc, choice.build.glibc, key=numbers)):
                return channel
            channel = tuple(build for build in channel if build is not choice.build)

    def _installs(self, choice: Choice, glibc: str) -> bool:
        """Return whether the channel has all that this torch and its companions need."""
        build = choice.build
        specs = [f"python {choice.python}.*", conda_spec("torch", build.torch, build)]
        for name in choice.ready.keys() & COMPANIONS:
            specs.append(conda_spec(name, choice.ready[name], build))
        return self._index.try_solving(specs, (), virtual_packages(glibc, build.cuda)) is not None

    def settle(self, plan: Plan) -> Plan:
        """Return the plan with no guess left in it. Nothing is asked twice."""
        if not plan.choice.build.confirmed:
            plan = self._keeping_torch(plan) or self._choosing_torch(plan)
        return self._choosing_libraries(plan) if plan.torch_source == "conda-forge" else plan

    def any_release_of(self, name: str, plan: Plan) -> ReadyBuild | None:
        """Find a build of one library that works with the plan, whichever version it pins."""
        build = plan.choice.build
        files = self._ask([name], plan.cell.recipe.glibc).files_of(name, build, plan.python)
        decided = dict(build.decided)
        decided.pop(name, None)
        return self._first_that_works(plan, files, [name], decided)

    def _keeping_torch(self, plan: Plan) -> Plan | None:
        """Keep the last lock's torch, so that a new release on the channel moves nothing."""
        if not self._stored or self._stored.platform is not plan.platform:
            return None
        build, query = locked_build(self._stored), query_of(plan.cell.recipe)
        decided = dict(build.decided)
        for source in self._stored.sources:  # another release of it may well come ready made
            specifier = query.packages.get(source.name, "")
            if not (source.version and admits_loosely(specifier, source.version)):
                decided.pop(source.name, None)
        build = replace(build, decided=decided)
        channel = (build,) if build.source == "conda-forge" else ()
        choice = choose(replace(query, channel=channel))
        if not choice or not choice.serves(query.gpus, query.driver):
            return None
        if str(choice.build) != str(build) or choice.python != leading(self._stored.python, 2):
            return None
        return plan_cell(plan.cell, channel)

    def _choosing_torch(self, guess: Plan) -> Plan:
        """Plan again with the builds of torch that the channel really has."""
        query = query_of(guess.cell.recipe)
        channel = self.torch_builds(
            query, lambda builds: plan_cell(guess.cell, builds).choice, guess.glibc
        )
        plan = plan_cell(guess.cell, channel)
        if plan.torch_source != "conda-forge":
            note(f"conda-forge has no fitting build, so the lock takes {plan.choice.build}")
        return plan

    def _choosing_libraries(self, plan: Plan) -> Plan:
        """Decide for each library whether a ready-made build is taken, or it is compiled."""
        dependencies = dependencies_of(plan.cell.recipe, plan.python)
        specifiers = tied_to_torch(dependencies)
        decided = _decisions_that_hold(plan, dependencies)
        undecided = [
            name
            for name in specifiers
            if name not in decided and name not in COMPANIONS and _may_be_offered(name)
        ]
        # Only a library that turned out to be needed can add a companion of torch so late.
        late_companions = [name for name in COMPANIONS if plan.choice.ready.get(name) == ""]
        # A build that no longer fits is not offered again, unless the search below finds it.
        build = plan.choice.build
        build = build.with_decided(dict.fromkeys(build.decided)).with_decided(decided)
        if not (undecided or late_companions):
            return plan if decided == plan.choice.build.decided else plan_on(plan, build)

        offers = self._ask(specifiers, plan.cell.recipe.glibc)
        for name in late_companions:
            versions = offers.versions_of(name, build, plan.python)
            build = replace(build, offers={**build.offers, name: versions})
        for name in _needed_first(undecided):
            if dependencies[name].changes_source:
                decided[name] = None
                continue
            files = offers.files_of(name, build, plan.python)
            files = [file for file in files if admits_loosely(specifiers[name], str(file.version))]
            decided[name] = self._first_that_works(plan, files, undecided, decided)
        return plan_on(plan, build.with_decided(decided))

    def _first_that_works(
        self,
        plan: Plan,
        files: Iterable[RepoDataRecord],
        undecided: Collection[str],
        decided: dict[str, ReadyBuild | None],
    ) -> ReadyBuild | None:
        """Return the first file that installs beside the plan and has code for its GPUs.

        The `undecided` libraries are left out of the trial, as their own search is under way.
        """
        specs = [spec for spec in plan.conda if index_name(spec_name(spec)) not in undecided]
        specs += [ready.spec for ready in decided.values() if ready]
        bounds = conda_bounds(plan)
        machine, gpus = virtual_packages(plan.glibc, plan.cuda), query_of(plan.cell.recipe).gpus
        compiled = {source.name for source in plan.sources if source.name not in undecided}
        compiled |= {name for name, ready in decided.items() if not ready}
        downloads = 0
        for file in files:
            ready = ReadyBuild.of_file(file.file_name)
            solved = self._index.try_solving([*specs, ready.spec], bounds, machine)
            if solved is None:
                note(f"{file.file_name} cannot be installed beside the recipe's other packages")
                continue
            installed = {index_name(record.name.normalized) for record in solved}
            if duplicates := compiled & installed:
                note(f"{file.file_name} would bring a second {min(duplicates)}")
                continue
            if not plan.cuda:
                return ready
            machine_code = machine_code_of(locked_package(file), self._downloader)
            ready = replace(ready, machine_code=machine_code)
            if machine_code and ready.runs_on(gpus):
                return ready
            lacking = ", ".join(str(gpu) for gpu in gpus if not ready.runs_on([gpu]))
            note(f"{file.file_name} has no machine code for {lacking or 'any GPU'}")
            downloads += 1
            if downloads == _MOST_DOWNLOADS:
                break
        return None


def _decisions_that_hold(
    plan: Plan, dependencies: dict[str, Dependency]
) -> dict[str, ReadyBuild | None]:
    """Return the earlier decisions that still fit the plan. None is a decision to compile."""
    libraries, gpus = tied_to_torch(dependencies), query_of(plan.cell.recipe).gpus
    decided: dict[str, ReadyBuild | None] = {}
    for name, ready in plan.choice.build.decided.items():
        if name not in libraries:  # a wheel of the last lock may turn out to need it again
            holds = not ready or ready.runs_on(gpus)
        elif ready:
            is_chosen = plan.choice.ready.get(name) == ready.version
            holds = is_chosen and ready.runs_on(gpus) and not dependencies[name].changes_source
        else:
            holds = name not in plan.choice.ready
        if holds:
            decided[name] = ready
    return decided


def _needed_first(names: Collection[str]) -> list[str]:
    """Put a library such as torch-scatter before torch-sparse, whose build must agree with it."""
    needed: set[str] = set()
    for name in names:
        if entry := known_package(name):
            needed.update(Requirement(line).name for line in entry.requires)
    return sorted(names, key=lambda name: (name not in needed, name))


def all_compiled(plan: Plan) -> Plan | None:
    """Return the plan with no ready-made library, or None if it has none or cannot do without."""
    choice = plan.choice
    if choice.ready_builds:
        decided = {**choice.build.decided, **dict.fromkeys(choice.ready_builds)}
        with suppress(Impossible):
            return plan_on(plan, choice.build.with_decided(decided))
    return None
