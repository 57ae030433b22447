"""Find a recipe's lock, and tell whether it is still current."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from envbuild.core.errors import InputError
from envbuild.core.resources import INSTALLED, shipped
from envbuild.knowledge.catalog.search import known_packages
from envbuild.lock.io import read_lock
from envbuild.lock.model import Lock
from envbuild.solve.plan import format1, format2
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.planning import plan_cell, plan_locked
from envbuild.solve.plan.sources import settings_key
from envbuild.solve.recipe.loader import Cell, load_cells, shipped_recipes

LockState = Literal["current", "stale", "not yet"]
_NEW_RECIPE = "the recipe has changed since it was locked"


def lock_path(cell: Cell, *, writing: bool = False) -> Path:
    """Return the lock's path. It is named for the recipe's file, so the folder can be renamed."""
    stem = f"{cell.file.stem}-{cell.label}" if cell.label else cell.file.stem
    name = f"{stem}.lock.json"
    if cell.file.parent != shipped("recipes").resolve():
        return cell.file.parent / name
    # An installed package may be read-only, and its next upgrade would drop the lock.
    own = Path.cwd() / name
    return own if INSTALLED and (writing or own.exists()) else shipped("lockfiles") / name


def readable_lock(cell: Cell) -> Lock | None:
    """Return the recipe's lock as it is stored, or None if it is missing or damaged."""
    with suppress(InputError, OSError):
        return read_lock(lock_path(cell))
    return None


def locks_nearby(cell: Cell) -> Iterator[Lock]:
    """Yield the locks in the folder of the recipe's own, and then the shipped ones."""
    for folder in dict.fromkeys((lock_path(cell).parent, shipped("lockfiles"))):
        for path in sorted(folder.glob("*.lock.json")):
            with suppress(InputError, OSError):  # another tool's, or damaged
                yield read_lock(path)


@dataclass(frozen=True)
class Planned:
    """A recipe's plan and its lock. The plan follows a lock for the same packages."""

    plan: Plan
    # As it is on disk, in any format.
    stored: Lock | None
    # Why the lock cannot be built from; empty if it can.
    stale: str
    # Whether a new lock would differ only in build settings or assets, and so needs no solver.
    keeps_its_files: bool = False

    @property
    def lock(self) -> Lock | None:
        """Return the current lock. One of format 1 gets the build settings that it lacks."""
        if self.stale or not self.stored:
            return None
        if self.stored.format == 1:
            return format1.upgraded(self.stored, self.plan)
        if self.stored.format == 2:
            return format2.upgraded(self.stored, self.plan)
        return self.stored


def _follows_own_catalog(lock: Lock, plan: Plan) -> bool:
    """Return whether the lock was made with the user's own entries and bounds as they are now.

    An entry that this machine lacks changes nothing, unless a shipped entry now takes its place.
    """
    if lock.format == 1:
        return format1.follows_own_rows(lock, plan)
    lacking = lock.own_rows.keys() - plan.own_rows.keys()
    return plan.own_rows.items() <= lock.own_rows.items() and lacking.isdisjoint(known_packages())


def plan_with_lock(cell: Cell) -> Planned:
    """Plan a recipe, on its lock's choices if they still hold, and say if the lock is stale."""
    path = lock_path(cell)
    stored = read_lock(path) if path.exists() else None
    if stored is None:
        return Planned(plan_cell(cell), None, "there is no lock")
    lock = format2.with_current_hashes(stored, cell)
    if lock.recipe != cell.recipe.meaning:
        return Planned(plan_cell(cell), stored, _NEW_RECIPE)
    plan = plan_locked(cell, lock)
    for name, ready in plan.choice.build.decided.items():
        if ready and not ready.runs_on(cell.recipe.gpus or ()):
            return Planned(plan_cell(cell), lock, f"the locked {name} lacks code for a new GPU")
    if not _follows_own_catalog(lock, plan):
        reason = "one of your catalog entries or bounds has changed since locking"
        return Planned(plan, stored, reason)
    asked_assets = {request.meaning for request in cell.recipe.assets or ()}
    if {*(asset.asked for asset in lock.assets), *lock.unreached_assets} != asked_assets:
        if lock.format == 1:
            return Planned(plan, stored, _NEW_RECIPE)
        reason = "the recipe's assets have changed since it was locked"
        return Planned(plan, stored, reason, keeps_its_files=True)
    if lock.format > 1 and lock.settings != settings_key(cell):
        reason = "how the recipe builds a package has changed since it was locked"
        return Planned(plan, stored, reason, keeps_its_files=True)
    return Planned(plan, stored, "")


@dataclass(frozen=True)
class RecipeListing:
    """One row of `envbuild list`."""

    name: str
    python: str
    cuda: str
    torch: str
    lock: LockState
    proven: str
    description: str


def _listing(cell: Cell) -> RecipeListing:
    """Plan one shipped environment, and describe it."""
    planned = plan_with_lock(cell)
    state: LockState = "current"
    if planned.stale:
        state = "stale" if planned.stored else "not yet"
    return RecipeListing(
        name=cell.name,
        python=planned.plan.python,
        cuda=planned.plan.cuda or "cpu",
        torch=planned.plan.torch,
        lock=state,
        proven=cell.proven,
        description=cell.description,
    )


def list_shipped() -> list[RecipeListing]:
    """Describe every environment of the shipped recipes."""
    listings: list[RecipeListing] = []
    for file in shipped_recipes().values():
        listings += map(_listing, load_cells(str(file)))
    return listings
