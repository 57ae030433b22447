"""`lock`: run the solvers, and write a recipe's lock even if it has a current one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from envbuild.core.document import shown, suggest
from envbuild.core.errors import InputError
from envbuild.core.events import note
from envbuild.lock.changes import package_versions
from envbuild.lock.model import Lock
from envbuild.lock.provided import index_name
from envbuild.pipeline.steps.debian import has_own_lock
from envbuild.pipeline.steps.lock import Solvers, save_if_changed
from envbuild.pipeline.steps.plan import require_possible
from envbuild.solve.plan.locks import Planned, lock_path, plan_with_lock, readable_lock
from envbuild.solve.plan.planning import plan_cell
from envbuild.solve.recipe.loader import Cell, load_cells
from envbuild.solve.resolve.upgrading import before_edit, with_upgrades
from envbuild.store import settings
from envbuild.store.cache import Cache, open_cache
from envbuild.store.downloads import Downloader
from envbuild.store.transfer import local_path


@dataclass(frozen=True)
class LockOptions:
    """These are the choices that `lock`, `add` and `remove` share."""

    allow_ptx: bool = False
    offline: bool = False
    # Folders of wheels. With any, no network is used.
    files: Sequence[Path] = ()


@dataclass(frozen=True)
class LockSummary:
    """What `lock` prints of each lock that it wrote."""

    name: str
    lock: Path
    packages: int
    # The total size of the environment's conda packages, wheels and assets.
    size: int


def lock_recipe(
    argument: str, options: LockOptions, *, upgrade: bool = False, packages: Sequence[str] = ()
) -> list[LockSummary]:
    """Lock a recipe, or each cell of its matrix. `packages` move to their newest releases."""
    if upgrade and (packages or options.offline or options.files):
        other = "--upgrade-package" if packages else "--offline or --files"
        raise InputError(f"--upgrade ignores the old lock, which {other} needs", "Drop one.")
    names = {index_name(package.lower()) for package in packages}
    # A mistake in any cell shows before the first one is solved.
    all_planned = [_plan(cell, upgrade=upgrade) for cell in load_cells(argument)]
    _require_locked(names, all_planned)
    summaries = []
    with open_cache() as cache:
        for planned in all_planned:
            solvers = _solvers(planned, options, cache)
            start = planned.stored and with_upgrades(planned.stored, names, planned.plan)
            keep_debian = bool(names) and has_own_lock(planned)
            lock = solvers.new_lock({}, start, upgrade=upgrade, keep_debian=keep_debian)
            if upgrade:
                planned = replace(planned, stored=readable_lock(planned.plan.cell))
            summaries.append(save_lock(lock, planned))
            _explain_what_stayed(planned, lock, names, upgrade=upgrade)
    return summaries


def lock_after_edit(before: Cell, planned: Planned, options: LockOptions) -> Lock:
    """Solve a recipe whose packages have changed since `before`, and move as little as can be."""
    start = planned.stored and before_edit(planned.stored, before.recipe.meaning, planned.plan)
    with open_cache() as cache:
        solvers = _solvers(planned, options, cache)
        return solvers.new_lock({}, start, upgrade=False, keep_debian=has_own_lock(planned))


def save_lock(lock: Lock, planned: Planned) -> LockSummary:
    """Write a lock if it has changed, and describe it."""
    save_if_changed(lock, planned)
    cell, files = planned.plan.cell, (*lock.conda, *lock.wheels)
    size = sum(file.size for file in files) + sum(asset.size for asset in lock.assets)
    return LockSummary(cell.name, lock_path(cell), len(files) + len(lock.sources), size)


def _solvers(planned: Planned, options: LockOptions, cache: Cache) -> Solvers:
    """Return the solvers for a plan that has been checked."""
    folders = list(options.files)
    if planned.stored and settings.pip_forbids_indexes():
        for place in settings.pip_find_links():
            folder = local_path(place) if "://" in place else Path(place)
            if folder and folder.is_dir():
                folders.append(folder)
    offline = options.offline or bool(folders)
    solvers = Solvers(planned, Downloader(cache, offline=offline, folders=folders))
    solvers.settle_plan()
    require_possible(solvers.planned.plan, allow_ptx=options.allow_ptx)
    return solvers


def _plan(cell: Cell, *, upgrade: bool) -> Planned:
    """Plan a cell. An upgrade does not read the old lock, so that it can replace a damaged one."""
    if upgrade:
        return Planned(plan_cell(cell), None, "it is upgraded")
    return plan_with_lock(cell)


def _versions(lock: Lock | None) -> dict[str, str]:
    """Return the versions of a lock's packages, by their names on pip's index."""
    versions = package_versions(lock) if lock else {}
    return {index_name(name): version for name, version in versions.items()}


def _require_locked(names: Collection[str], all_planned: Sequence[Planned]) -> None:
    """Refuse an --upgrade-package that names nothing in any of the locks."""
    locked: set[str] = set()
    for planned in all_planned:
        locked.update(_versions(planned.stored))
    for name in sorted(set(names) - locked):
        fix = "`envbuild add` adds a package, and a plain `envbuild lock` renews Debian's."
        if similar := suggest(name, locked):
            fix = f"Did you mean {similar}?"
        raise InputError(f"the lock has no package {shown(name)} to upgrade", fix)


def _explain_what_stayed(
    planned: Planned, lock: Lock, names: Collection[str], *, upgrade: bool
) -> None:
    """Say why an upgrade may have moved less than the user expects."""
    as_of = planned.plan.cell.recipe.as_of
    if upgrade and as_of:
        note(
            f"`as_of` holds pip's packages at {as_of}. Change or remove that line for newer ones, "
            "or move one with --upgrade-package NAME."
        )
    old, new = _versions(planned.stored), _versions(lock)
    for name in sorted(names):
        if name in new and old.get(name) == new[name]:
            note(f"{name} stays at {new[name]}: no newer release fits. See `envbuild why`.")
