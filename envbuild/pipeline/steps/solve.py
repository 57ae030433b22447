"""Run the solvers. To resolve a conflict they may amend a recipe, but only an unedited one."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from envbuild.core.parallel import run_all
from envbuild.init.recipe_file import RecipeFile
from envbuild.init.repair.diagnoses import (
    ConflictingPackage,
    Diagnosis,
    PinsWithoutWheels,
    PinWithoutWheel,
    VersionConflict,
)
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.versions import admits
from envbuild.lock.model import Lock
from envbuild.pipeline.repair import Attempt, run_with_repairs
from envbuild.pipeline.steps.hashes import require_stated_hashes
from envbuild.pipeline.steps.namesakes import NamesakeGuard
from envbuild.solve.plan.locks import Planned, locks_nearby
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.planning import plan_cell
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.loader import Cell
from envbuild.solve.resolve.blame import Conflict, with_lines
from envbuild.solve.resolve.channel import Channel
from envbuild.solve.resolve.locking import nearest_lock, resolve
from envbuild.solve.resolve.pip import PipSolver
from envbuild.solve.resolve.releases import IndexRelease
from envbuild.store.downloads import PARALLEL, Downloader
from envbuild.store.uv import Unresolved


def solve(
    planned: Planned,
    downloader: Downloader,
    given: Mapping[str, Path],
    *,
    upgrade: bool,
    channel: Channel | None = None,
) -> Lock:
    """Lock a plan. `given` has the folders and files that --source puts in place of packages."""
    start = None
    if not upgrade:
        start = planned.stored or nearest_lock(planned.plan, locks_nearby(planned.plan.cell))
    channel = channel or Channel(downloader, planned.stored)
    solver = _RepairableSolver(planned.plan, downloader, given, channel, start)
    return run_with_repairs(planned.plan.cell, solver.attempt, solver.find_pins_without_wheels)


def _first_release_with_wheel(pin: Dependency, releases: list[IndexRelease]) -> IndexRelease | None:
    """Return the next release with a wheel, if none of those that the pin allows has one."""
    allowed = [release for release in releases if admits(pin.specifier, str(release.version))]
    if not allowed or any(release.is_ready for release in allowed):
        return None
    for release in releases[releases.index(allowed[-1]) :]:
        if release.is_offered and not release.version.is_prerelease:
            return release
    return None


class _RepairableSolver:
    """Solving as a step of the repair loop. Each attempt starts from the last lock that it got."""

    def __init__(
        self,
        plan: Plan,
        downloader: Downloader,
        given: Mapping[str, Path],
        channel: Channel,
        start: Lock | None,
    ) -> None:
        self._plan = plan
        self._downloader = downloader
        self._given = given
        self._channel = channel
        self._last_lock = start
        self._guard = NamesakeGuard(self._plan, downloader)
        self._guard.check_recipe()

    @cached_property
    def _pip(self) -> PipSolver:
        return PipSolver(self._downloader, self._plan.python, self._plan.glibc, self._plan.platform)

    def attempt(self, cell: Cell) -> Attempt[Lock]:
        """Lock the recipe, and hold the lock to the authors' indexes and hashes."""
        plan = self._plan if cell is self._plan.cell else plan_cell(cell)
        try:
            lock = resolve(plan, self._downloader, self._last_lock, self._given, self._channel)
        except Unresolved as error:
            conflict = with_lines(error, plan)
            return Attempt(conflict, self._diagnose(conflict))
        self._last_lock = lock
        self._guard.check_lock(lock)
        require_stated_hashes(self._plan, lock, self._downloader)
        return Attempt(lock)

    def _diagnose(self, conflict: Conflict) -> tuple[Diagnosis, ...]:
        plan = self._plan
        if not RecipeFile.read(plan.file).is_unedited():
            return ()  # nothing will be amended, so the index need not be asked
        # To a solver, a login page looks like a package with no releases. This raises for one.
        on_index = plan.cell.recipe.dependencies
        names = [blamed.name for blamed in conflict.blamed if blamed.name in on_index]
        run_all(self._pip.releases, names, PARALLEL)

        packages = []
        for blamed in conflict.blamed:
            exists = not blamed.not_found
            packages.append(ConflictingPackage(blamed.name, blamed.requirement, exists))
        return (VersionConflict(tuple(packages), plan.torch, plan.python, conflict.cause),)

    def find_pins_without_wheels(self) -> list[Diagnosis]:
        """Ask the index which pins would have to be compiled for the plan's Python."""
        pins = []
        for name, (dependency, *_) in self._plan.cell.recipe.dependencies.items():
            known = known_package(name)
            follows_torch = known is not None and known.follows_torch
            if dependency.specifier and not dependency.origin and not follows_torch:
                pins.append(dependency)

        all_releases = run_all(self._pip.releases, [pin.name for pin in pins], PARALLEL)
        without_wheels = []
        for pin, releases in zip(pins, all_releases, strict=True):
            if release := _first_release_with_wheel(pin, releases):
                moved = replace(pin, specifier=f"=={release.version}")
                without_wheels.append(PinWithoutWheel(pin.name, moved.requirement))
        if not without_wheels:
            return []
        return [PinsWithoutWheels(tuple(without_wheels), self._plan.python)]
