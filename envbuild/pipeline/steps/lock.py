"""Get a current lock. The steps after this one no longer read the recipe."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.events import note, step, warn
from envbuild.lock.model import Lock, Source
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.debian import has_own_lock, with_latest_debian
from envbuild.pipeline.steps.download import Local, fetch_source
from envbuild.pipeline.steps.lock_file import write_lock
from envbuild.pipeline.steps.plan import require_possible
from envbuild.solve.assets.pinning import as_on_disk
from envbuild.solve.plan.format2 import outdated_masks
from envbuild.solve.plan.locking import completed
from envbuild.solve.plan.locks import Planned, lock_path, plan_with_lock
from envbuild.solve.plan.planning import plan_cell
from envbuild.solve.plan.sources import location
from envbuild.solve.recipe.loader import Cell, load_cells
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader


def _save(lock: Lock, planned: Planned) -> Lock:
    if lock != planned.stored:
        path = lock_path(planned.plan.cell, writing=True)
        write_lock(path, lock)
        note(f"wrote {path}")
    return lock


def _solve(
    planned: Planned,
    downloader: Downloader,
    given: Mapping[str, Path],
    *,
    upgrade: bool = False,
    keep_debian: bool = False,
) -> Lock:
    """Unless told to upgrade, keep every pin of the last lock that still fits."""
    from envbuild.pipeline.steps.assets import pin_assets
    from envbuild.pipeline.steps.solve import (
        solve,  # costs more to import than a current lock takes
    )

    with step("lock"):
        lock = solve(planned, downloader, given, upgrade=upgrade)
        if not keep_debian:  # the lock that it started from may lack security updates
            lock = with_latest_debian(lock, planned.plan, downloader)
        return _save(pin_assets(lock, planned.plan.cell, downloader, planned.stored), planned)


def _on_channel(planned: Planned, downloader: Downloader) -> Planned:
    if planned.plan.torch_source != "conda-forge":
        return planned
    from envbuild.solve.resolve.channel import Channel

    with step("ask conda-forge"):
        return replace(planned, plan=Channel(downloader, planned.stored).settle(planned.plan))


def ready_to_lock(request: Request, downloader: Downloader) -> Request:
    """If the solvers are about to run, replace the plan's guesses by the channel's answers."""
    planned = request.planned
    if not planned.stale or planned.keeps_its_files or request.locked or request.offline:
        return request
    return replace(request, planned=_on_channel(planned, downloader))


def local_facts(request: Request) -> dict[str, Local]:
    """For each package, what the recipe says and a lock must not hold: paths and passwords."""
    plan, dependencies = request.plan, request.plan.cell.recipe.dependencies
    named = {name for name, (*_, one) in dependencies.items() if one.origin}
    # Locking may find that a plain requirement comes only as an sdist.
    listed = {name: Local(where=one.where) for name, (*_, one) in dependencies.items()}
    return listed | {
        source.name: Local(
            location(plan, source) if source.name in {*named, *plan.own_rows} else None,
            source.env,
            source.where,
            arguments=source.arguments,
        )
        for source in plan.sources
    }


def _with_files_on_disk(lock: Lock, request: Request, downloader: Downloader) -> Lock:
    """An asset on disk may have changed, though the recipe has not."""
    if (now := as_on_disk(lock, request.plan.cell, downloader.cache)) == lock:
        return lock
    if request.locked and (changed := [one.name for one in now.assets if one not in lock.assets]):
        cause = f"{changed[0]} has changed since it was locked, and --locked forbids locking"
        fix = f"Restore it, or run `envbuild lock {request.plan.file}`."
        raise EnvbuildError(cause, fix, Location(str(lock_path(request.plan.cell))))
    return _save(now, request.planned)


def current_lock(request: Request, downloader: Downloader) -> Lock:
    planned, plan = request.planned, request.plan
    if planned.stored and (lock := planned.lock):
        for finding in outdated_masks(planned.stored, plan):
            warn(f"{finding.cause}; {finding.fix}")
        return _with_files_on_disk(lock, request, downloader)
    if planned.stored and planned.keeps_its_files and not request.locked:
        from envbuild.pipeline.steps.assets import pin_assets

        lock = completed(planned.stored, plan)
        return _save(pin_assets(lock, plan.cell, downloader, lock), planned)
    if request.locked or request.offline:
        cause = (
            f"{planned.stale}, and {'--locked' if request.locked else '--offline'} forbids locking"
        )
        fix = f"Run `envbuild lock {plan.file}` where the package indexes can be reached."
        raise EnvbuildError(cause, fix, Location(str(lock_path(plan.cell))))
    # Locking can itself download much, and a blocked repository should show at once.
    for one in plan.sources:
        if one.commit and one.name not in (*request.without, *request.replaced_files):
            source = Source(name=one.name, kind="git", commit=one.commit, archive=one.archive)
            local = Local(location(plan, one), where=one.where)
            fetch_source(source, local, plan.python, downloader, request.command)
    # A new base would make Docker store every layer again, which adding a package must not cost.
    return _solve(planned, downloader, request.sources, keep_debian=has_own_lock(planned))


@dataclass(frozen=True)
class LockSummary:
    name: str
    lock: Path
    packages: int
    # The total size of the environment's conda packages, wheels and assets.
    size: int


def _afresh(cell: Cell) -> Planned:
    """A damaged lock must not stand in the way of its replacement."""
    return Planned(plan_cell(cell), None, "it is upgraded")


def lock_recipe(argument: str, *, upgrade: bool, allow_ptx: bool) -> list[LockSummary]:
    summaries = []
    with open_cache() as cache:
        for planned in list(map(_afresh if upgrade else plan_with_lock, load_cells(argument))):
            downloader = Downloader(cache)
            planned = _on_channel(planned, downloader)
            require_possible(planned.plan, allow_ptx=allow_ptx)
            lock = _solve(planned, downloader, {}, upgrade=upgrade)
            files, cell = (*lock.conda, *lock.wheels), planned.plan.cell
            count, size = len(files) + len(lock.sources), sum(file.size for file in files)
            size += sum(asset.size for asset in lock.assets)
            summaries.append(LockSummary(cell.name, lock_path(cell), count, size))
    return summaries
