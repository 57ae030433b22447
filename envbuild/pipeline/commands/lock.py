"""`lock`: run the solvers, and write a recipe's lock even if it has a current one."""

from dataclasses import dataclass
from pathlib import Path

from envbuild.lock.model import Lock
from envbuild.pipeline.steps.lock import Solvers
from envbuild.pipeline.steps.plan import require_possible
from envbuild.solve.plan.locks import Planned, lock_path, plan_with_lock
from envbuild.solve.plan.planning import plan_cell
from envbuild.solve.recipe.loader import Cell, load_cells
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader


@dataclass(frozen=True)
class LockSummary:
    """This is what `lock` prints of each lock that it wrote."""

    name: str
    lock: Path
    packages: int
    # The total size of the environment's conda packages, wheels and assets.
    size: int


def lock_recipe(argument: str, *, upgrade: bool, allow_ptx: bool) -> list[LockSummary]:
    """Lock a recipe, or each cell of its matrix."""
    summaries = []
    with open_cache() as cache:
        # A mistake in any cell shows before the first one is solved.
        all_planned = [_plan(cell, upgrade=upgrade) for cell in load_cells(argument)]
        for planned in all_planned:
            solvers = Solvers(planned, Downloader(cache))
            solvers.settle_plan()
            require_possible(solvers.planned.plan, allow_ptx=allow_ptx)
            lock = solvers.write_new_lock({}, upgrade=upgrade)
            summaries.append(_summarise(lock, solvers.planned.plan.cell))
    return summaries


def _plan(cell: Cell, *, upgrade: bool) -> Planned:
    """Plan a cell. An upgrade does not read the old lock, so that it can replace a damaged one."""
    if upgrade:
        return Planned(plan_cell(cell), None, "it is upgraded")
    return plan_with_lock(cell)


def _summarise(lock: Lock, cell: Cell) -> LockSummary:
    files = (*lock.conda, *lock.wheels)
    size = sum(file.size for file in files) + sum(asset.size for asset in lock.assets)
    return LockSummary(cell.name, lock_path(cell), len(files) + len(lock.sources), size)
