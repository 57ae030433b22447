"""Get a current lock. The steps after this one no longer read the recipe."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.events import note, step, warn
from envbuild.lock.model import Lock, Source
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.debian import has_own_lock, with_latest_debian
from envbuild.pipeline.steps.download import Local, fetch_source
from envbuild.pipeline.steps.hashes import require_stated_hashes
from envbuild.pipeline.steps.lock_file import announce_changes, write_lock
from envbuild.solve.assets.pinning import as_on_disk
from envbuild.solve.plan.completing import completed
from envbuild.solve.plan.format2 import outdated_masks
from envbuild.solve.plan.locks import Planned, lock_path
from envbuild.solve.plan.sources import location
from envbuild.store.downloads import Downloader

# The solvers are imported only where they run: that takes longer than a whole up-to-date `make`.
if TYPE_CHECKING:
    from envbuild.solve.resolve.channel import Channel


class Solvers:
    """These make a new lock for one recipe. They share what conda-forge has answered."""

    def __init__(self, planned: Planned, downloader: Downloader) -> None:
        self.planned = planned
        self._downloader = downloader

    @cached_property
    def _channel(self) -> "Channel":
        from envbuild.solve.resolve.channel import Channel

        return Channel(self._downloader, self.planned.stored)

    def settle_plan(self) -> None:
        """Replace the plan's guesses about conda-forge's builds by what the channel offers."""
        if self.planned.plan.torch_source == "conda-forge":
            # Offline, only the stored lock can answer.
            with nullcontext() if self._downloader.offline else step("ask conda-forge"):
                self.planned = replace(self.planned, plan=self._channel.settle(self.planned.plan))

    def new_lock(
        self, given: Mapping[str, Path], start: Lock | None, *, upgrade: bool, keep_debian: bool
    ) -> Lock:
        """Solve. Without `upgrade`, every pin of `start` that still fits is kept.

        `given` has the folders and files that --source puts in place of packages.
        """
        from envbuild.pipeline.steps.assets import pin_assets
        from envbuild.pipeline.steps.solve import solve

        planned, downloader = replace(self.planned, stored=start), self._downloader
        with step("lock"):
            if downloader.offline:
                lock = self._solve_offline(given, start)
            else:
                lock = solve(planned, downloader, given, upgrade=upgrade, channel=self._channel)
                if not keep_debian:  # the lock that it started from may lack security updates
                    lock = with_latest_debian(lock, planned.plan, downloader)
            return pin_assets(lock, planned.plan.cell, downloader, start)

    def _solve_offline(self, given: Mapping[str, Path], start: Lock | None) -> Lock:
        """Choose among the files at hand. That one is lacking is no reason to amend the recipe."""
        from envbuild.solve.resolve.blame import with_lines
        from envbuild.solve.resolve.locking import resolve
        from envbuild.store.uv import Unresolved

        plan = self.planned.plan
        if start is None:
            raise _forbidden(self.planned, "--offline")
        try:
            lock = resolve(plan, self._downloader, start, given, self._channel)
        except Unresolved as error:
            raise with_lines(error, plan) from None
        require_stated_hashes(plan, lock, self._downloader)
        return lock


def _forbidden(planned: Planned, option: str) -> EnvbuildError:
    fix = f"Run `envbuild lock {planned.plan.file}` where the package indexes can be reached."
    where = Location(str(lock_path(planned.plan.cell)))
    return EnvbuildError(f"{planned.stale}, and {option} forbids locking", fix, where)


def _stale_for_another_builder(planned: Planned) -> Planned:
    """Mark a lock as stale if its compilers run on another kind of machine than this one."""
    if planned.stored and planned.stored.builder is not planned.plan.toolchain.builder:
        reason = planned.stale or f"the lock's tools run on {planned.stored.builder.label}"
        return replace(planned, stale=reason, keeps_its_files=False)
    return planned


class Locking:
    """This gets a request its lock: the stored one where that will do, and else a new one.

    If the solvers will have to run, creating it asks conda-forge what it offers. So check the plan
    of its `request`, and not the one that was passed in.
    """

    def __init__(self, request: Request, downloader: Downloader) -> None:
        self._downloader = downloader
        if not (request.locked or request.offline):
            request = replace(request, planned=_stale_for_another_builder(request.planned))
        self._solvers = Solvers(request.planned, downloader)
        needs_solvers = request.planned.stale and not request.planned.keeps_its_files
        self._may_solve = not request.locked and bool(request.planned.stored or not request.offline)
        if needs_solvers and self._may_solve:
            self._solvers.settle_plan()
        self.request = replace(request, planned=self._solvers.planned)

    def current_lock(self) -> Lock:
        """Return a lock that fits the recipe and the hashes that it states."""
        request = self.request
        lock = self._lock_without_solving()
        if lock:
            require_stated_hashes(request.plan, lock, self._downloader)
            return lock
        if not self._may_solve:
            raise _forbidden(request.planned, "--locked" if request.locked else "--offline")
        self._fetch_pinned_commits()
        # A new base would make Docker store every layer again. Adding a package must not cost that.
        keep_debian = has_own_lock(request.planned)
        start = request.planned.stored
        lock = self._solvers.new_lock(
            request.sources, start, upgrade=False, keep_debian=keep_debian
        )
        save_if_changed(lock, request.planned)
        return lock

    def _lock_without_solving(self) -> Lock | None:
        """Return the stored lock, with today's assets and build settings, if no pin must move."""
        planned, plan = self.request.planned, self.request.plan
        if not planned.stored:
            return None
        if planned.lock:
            for finding in outdated_masks(planned.stored, plan):
                warn(f"{finding.cause}; {finding.fix}")
            return self._with_unreached_assets(self._with_assets_on_disk(planned.lock))
        if not planned.keeps_its_files or self.request.locked:
            return None
        from envbuild.pipeline.steps.assets import pin_assets

        lock = completed(planned.stored, plan)
        lock = pin_assets(lock, plan.cell, self._downloader, lock, self.request.without)
        save_if_changed(lock, planned)
        return lock

    def _with_assets_on_disk(self, lock: Lock) -> Lock:
        """Pin again the assets on disk, which may have changed though the recipe has not."""
        plan = self.request.plan
        updated = as_on_disk(lock, plan.cell, self._downloader.cache)
        if updated == lock:
            return lock
        changed = [asset.name for asset in updated.assets if asset not in lock.assets]
        if changed and self.request.locked:
            cause = f"{changed[0]} has changed since it was locked, and --locked forbids locking"
            fix = f"Restore it, or run `envbuild lock {plan.file}`."
            raise EnvbuildError(cause, fix, Location(str(lock_path(plan.cell))))
        save_if_changed(updated, self.request.planned)
        return updated

    def _with_unreached_assets(self, lock: Lock) -> Lock:
        """Try again to pin the assets whose servers did not answer last time."""
        request = self.request
        if not lock.unreached_assets or request.locked:
            return lock
        from envbuild.pipeline.steps.assets import pin_assets

        updated = pin_assets(lock, request.plan.cell, self._downloader, lock, request.without)
        if updated != lock:
            save_if_changed(updated, request.planned)
        return updated

    def _fetch_pinned_commits(self) -> None:
        """Fetch git sources first, so that a blocked server shows before the solvers download."""
        request, plan = self.request, self.request.plan
        not_needed = (*request.without, *request.replaced_files)
        for wanted in plan.sources:
            if wanted.commit and wanted.name not in not_needed:
                source = Source(
                    name=wanted.name, kind="git", commit=wanted.commit, archive=wanted.archive
                )
                local = Local(location(plan, wanted), where=wanted.where)
                fetch_source(source, local, plan.python, self._downloader, request.command)


def save_if_changed(lock: Lock, planned: Planned) -> None:
    """Write the lock unless it is the stored one, and say how the two differ."""
    if lock != planned.stored:
        path = lock_path(planned.plan.cell, writing=True)
        write_lock(path, lock)
        note(f"wrote {path}")
        announce_changes(planned.plan.name, planned.stored, lock)


def local_facts(request: Request) -> dict[str, Local]:
    """Return, by package, what the recipe says and a lock must not hold: paths and passwords."""
    plan = request.plan
    facts = {}
    has_own_location = set(plan.own_rows)
    for name, entries in plan.cell.recipe.dependencies.items():
        # Locking may find that a plain requirement comes only as an sdist, so it needs its line.
        facts[name] = Local(where=entries[-1].where)
        if entries[-1].origin:
            has_own_location.add(name)
    for source in plan.sources:
        facts[source.name] = Local(
            location=location(plan, source) if source.name in has_own_location else None,
            env=source.env,
            where=source.where,
            arguments=source.arguments,
        )
    return facts
