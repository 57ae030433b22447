"""Run the solvers. To resolve a conflict they may change a recipe, but only an unedited one."""

from collections.abc import Mapping
from pathlib import Path

from envbuild.core.events import warn
from envbuild.core.files import write_whole
from envbuild.init.recipe_file import unedited_body
from envbuild.init.repair.conflicts import Repair
from envbuild.lock.model import Lock
from envbuild.pipeline.steps.hashes import require_stated_hashes
from envbuild.pipeline.steps.namesakes import NamesakeGuard
from envbuild.solve.plan.locks import Planned, locks_nearby
from envbuild.solve.plan.model import Plan
from envbuild.solve.resolve.blame import with_lines
from envbuild.solve.resolve.channel import Channel
from envbuild.solve.resolve.locking import nearest, resolve
from envbuild.solve.resolve.pip import PipSolver
from envbuild.store.downloads import Downloader
from envbuild.store.uv import Unresolved


def solve(
    planned: Planned, downloader: Downloader, given: Mapping[str, Path], *, upgrade: bool
) -> Lock:
    plan = planned.plan
    start = None if upgrade else planned.stored or nearest(plan, locks_nearby(plan.cell))
    channel = Channel(downloader, planned.stored)

    def attempt(variant: Plan, last: Lock | None) -> Lock:
        try:
            return resolve(variant, downloader, last or start, given, channel)
        except Unresolved as error:
            raise with_lines(error, variant) from None

    def vouched_for(lock: Lock) -> Lock:
        guard.check_lock(lock)
        require_stated_hashes(plan, lock, downloader)
        return lock

    guard = NamesakeGuard(plan, downloader)
    guard.check_recipe()
    if (body := unedited_body(plan.file)) is None:
        return vouched_for(attempt(plan, None))
    releases = PipSolver(downloader, plan.python, plan.glibc).releases
    repaired = Repair(plan, body, attempt).run(releases)
    vouched_for(repaired.lock)
    if repaired.changes:
        if unedited_body(plan.file) != body:  # it was edited while the solvers ran
            return vouched_for(attempt(plan, None))
        write_whole(plan.file, repaired.text)
    for line, change in sorted(repaired.changes.items()):
        warn(f"{plan.file}:{line}: {change}")
    return repaired.lock
