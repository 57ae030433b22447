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
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.builds import COMPANIONS, ReadyBuild, TorchBuild, builds
from envbuild.knowledge.compat.versions import admits_loosely, leading, numbers
from envbuild.lock.model import Lock
from envbuild.lock.provided import conda_name, index_name
from envbuild.solve.plan.choice import BuildQuery, Choice, Pick, choose
from envbuild.solve.plan.contents import dependencies_of, tied_to_torch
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
from envbuild.solve.plan.sorting import conda_spec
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
    """`stored` is the recipe's last lock. What it chose is kept, unasked, if it still fits."""

    def __init__(
        self, downloader: Downloader, stored: Lock | None = None, patience: float | None = None
    ) -> None:
        self._downloader, self._stored, self._patience = downloader, stored, patience
        self._offers: dict[tuple[frozenset[str], str], Offers] = {}

    @cached_property
    def _index(self) -> CondaIndex:
        return CondaIndex(self._downloader.cache)

    def _ask(self, names: Iterable[str], glibc: str | None) -> Offers:
        key = frozenset(filter(_may_be_offered, {*names, *COMPANIONS})), glibc or BASE_GLIBC
        if key not in self._offers:
            asked = ["pytorch", *map(conda_name, sorted(key[0]))]
            self._offers[key] = Offers(self._index.records(asked, self._patience), key[1])
        return self._offers[key]

    def torch_builds(
        self, query: BuildQuery, pick: Pick, glibc: str = USUAL_GLIBC
    ) -> tuple[TorchBuild, ...]:
        """List the channel's builds of torch, each with its versions of the query's packages.

        A mirror may list a build and lack what that needs. So builds are left out until the one
        that `pick` takes can be installed.
        """
        channel = tuple(self._ask(query.packages, query.glibc).builds())
        while (choice := pick(channel)) and any(build is choice.build for build in channel):
            if self._installs(choice, query.glibc or max(glibc, choice.build.glibc, key=numbers)):
                break
            channel = tuple(build for build in channel if build is not choice.build)
        return channel

    def _installs(self, choice: Choice, glibc: str) -> bool:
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
        decided = {other: ready for other, ready in build.decided.items() if other != name}
        return self._first_that_works(plan, files, [name], decided)

    def _keeping_torch(self, plan: Plan) -> Plan | None:
        """Keep the last lock's torch, so that a new release on the channel moves nothing."""
        if not self._stored:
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
        same = (str(choice.build), choice.python) == (str(build), leading(self._stored.python, 2))
        return plan_cell(plan.cell, channel) if same else None

    def _choosing_torch(self, guess: Plan) -> Plan:
        query = query_of(guess.cell.recipe)
        channel = self.torch_builds(
            query, lambda builds: plan_cell(guess.cell, builds).choice, guess.glibc
        )
        plan = plan_cell(guess.cell, channel)
        if plan.torch_source != "conda-forge":
            note(f"conda-forge has no fitting build, so the lock takes {plan.choice.build}")
        return plan

    def _choosing_libraries(self, plan: Plan) -> Plan:
        dependencies = dependencies_of(plan.cell.recipe, plan.python)
        specifiers, build = tied_to_torch(dependencies), plan.choice.build
        gpus = query_of(plan.cell.recipe).gpus
        decided: dict[str, ReadyBuild | None] = {}
        for name, ready in build.decided.items():
            if name not in specifiers:  # a wheel of the last lock may turn out to need it again
                fits = not ready or ready.runs_on(gpus)
            elif ready:
                fits = plan.choice.ready.get(name) == ready.version and ready.runs_on(gpus)
                fits = fits and not dependencies[name].changes_source
            else:
                fits = name not in plan.choice.ready
            if fits:
                decided[name] = ready
        waiting = [
            name
            for name in specifiers
            if name not in decided and name not in COMPANIONS and _may_be_offered(name)
        ]
        # Only a library that turned out to be needed can add a companion of torch so late.
        late = [name for name in COMPANIONS if plan.choice.ready.get(name) == ""]
        # A build that no longer fits is not offered again, unless the search below finds it.
        build = build.with_decided(dict.fromkeys(build.decided)).with_decided(decided)
        if not (waiting or late):
            return plan if decided == plan.choice.build.decided else plan_on(plan, build)
        offers = self._ask(specifiers, plan.cell.recipe.glibc)
        for name in late:
            files = offers.files_of(name, build, plan.python)
            versions = {str(file.version): plan.python for file in files}
            build = replace(build, offers={**build.offers, name: versions})
        for name in _needed_first(waiting):
            if dependencies[name].changes_source:
                decided[name] = None
                continue
            files = offers.files_of(name, build, plan.python)
            files = [file for file in files if admits_loosely(specifiers[name], str(file.version))]
            decided[name] = self._first_that_works(plan, files, waiting, decided)
        return plan_on(plan, build.with_decided(decided))

    def _first_that_works(
        self,
        plan: Plan,
        files: Iterable[RepoDataRecord],
        waiting: Collection[str],
        decided: dict[str, ReadyBuild | None],
    ) -> ReadyBuild | None:
        specs = [spec for spec in plan.conda if index_name(spec_name(spec)) not in waiting]
        specs += [ready.spec for ready in decided.values() if ready]
        bounds = conda_bounds(plan)
        machine, gpus = virtual_packages(plan.glibc, plan.cuda), query_of(plan.cell.recipe).gpus
        compiled = {source.name for source in plan.sources if source.name not in waiting}
        compiled |= {name for name, ready in decided.items() if not ready}
        downloads = 0
        for file in files:
            ready = ReadyBuild.of_file(file.file_name)
            solved = self._index.try_solving([*specs, ready.spec], bounds, machine)
            if solved is None:
                note(f"{file.file_name} cannot be installed beside the recipe's other packages")
                continue
            if twins := compiled.intersection(index_name(rec.name.normalized) for rec in solved):
                note(f"{file.file_name} would bring a second {min(twins)}")
                continue
            if not plan.cuda:
                return ready
            machine_code = machine_code_of(locked_package(file), self._downloader)
            ready = replace(ready, machine_code=machine_code)
            if machine_code and ready.runs_on(gpus):
                return ready
            lacking = ", ".join(str(gpu) for gpu in gpus if not ready.runs_on([gpu]))
            note(f"{file.file_name} has no machine code for {lacking or 'any GPU'}")
            if (downloads := downloads + 1) == _MOST_DOWNLOADS:
                break
        return None


def _needed_first(names: Collection[str]) -> list[str]:
    """Put a library such as torch-scatter before torch-sparse, whose build must agree with it."""
    needed = set()
    for entry in filter(None, map(known_package, names)):
        needed |= {Requirement(line).name for line in entry.requires}
    return sorted(names, key=lambda name: (name not in needed, name))


def all_compiled(plan: Plan) -> Plan | None:
    """Return the plan with no ready-made library, or None if it has none or cannot do without."""
    choice = plan.choice
    if choice.ready_builds:
        decided = {**choice.build.decided, **dict.fromkeys(choice.ready_builds)}
        with suppress(Impossible):
            return plan_on(plan, choice.build.with_decided(decided))
    return None
