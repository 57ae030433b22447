"""Lock a recipe that `init` wrote, loosening or leaving out the least that stands in the way."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from envbuild.core.parallel import run_all
from envbuild.init.recipe_file import sealed
from envbuild.init.writing import OPTIONAL, read_back, with_comment, with_remark
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.versions import admits
from envbuild.lock.model import Lock
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.planning import plan_cell
from envbuild.solve.recipe.repository import Remark
from envbuild.solve.resolve.blame import Blamed, Conflict
from envbuild.solve.resolve.releases import IndexRelease
from envbuild.store.downloads import PARALLEL

_MOST_CHANGES = 40


@dataclass(frozen=True)
class Change:
    name: str
    was: str
    # None: it is left out.
    now: str | None
    why: str

    def __str__(self) -> str:
        action = f"changed {self.was} to {self.now}" if self.now else f"left {self.was} out"
        return f"{action}: {self.why}"


# By the line's number in the file, which no change moves.
Changes = dict[int, Change]


@dataclass(frozen=True)
class Repaired:
    text: str
    lock: Lock
    changes: Changes


def _has_hashes(plan: Plan, name: str) -> bool:
    """Return whether the authors vouch for certain files of it, which no other may replace."""
    return any(stated.name == name for stated in plan.cell.recipe.hashes or ())


def _pins_without_wheels(plan: Plan, releases: Callable[[str], list[IndexRelease]]) -> Changes:
    """An old release seldom compiles for a later Python, so take the next that needs not."""
    pins = [
        one
        for name, (one, *_) in plan.cell.recipe.dependencies.items()
        if one.specifier and not one.origin and not _has_hashes(plan, name)
        if not ((known := known_package(name)) and known.follows_torch)
    ]
    changes = {}
    for pin, found in zip(pins, run_all(releases, [p.name for p in pins], PARALLEL), strict=True):
        allowed = [one for one in found if admits(pin.specifier, str(one.version))]
        if not allowed or any(one.is_ready for one in allowed):
            continue
        later = (one for one in found[found.index(allowed[-1]) :] if one.is_offered)
        if first := next((one for one in later if not one.version.is_prerelease), None):
            now = replace(pin, specifier=f"=={first.version}").requirement
            why = f"no earlier release has a wheel for Python {plan.python}"
            changes[pin.where.line or 0] = Change(pin.name, pin.requirement, now, why)
    return changes


class Repair:
    """`solve` takes a plan and a lock to start from, and raises a Conflict."""

    def __init__(self, plan: Plan, body: str, solve: Callable[[Plan, Lock | None], Lock]) -> None:
        self._plan, self._solve = plan, solve
        self._lines = ["", "", *body.split("\n")]
        self._last: Lock | None = None

    def run(self, releases: Callable[[str], list[IndexRelease]]) -> Repaired:
        needed = changes = _pins_without_wheels(self._plan, releases)
        outcome = self._attempt(changes)
        while isinstance(outcome, Conflict):
            # This raises if an index gave no real answer, which no change of a line would mend.
            run_all(releases, self._on_pips_index(outcome), PARALLEL)
            changes, outcome = self._past(outcome, changes)
        # A later change may have made an earlier one needless.
        for line in [line for line in changes if line not in needed][:-1]:
            fewer = {other: change for other, change in changes.items() if other != line}
            if isinstance(lock := self._attempt(fewer), Lock):
                changes, outcome = fewer, lock
        return Repaired(self._text(changes), outcome, changes)

    def _on_pips_index(self, conflict: Conflict) -> list[str]:
        dependencies = self._plan.cell.recipe.dependencies
        return [blamed.name for blamed in conflict.blamed if blamed.name in dependencies]

    def _past(self, conflict: Conflict, changes: Changes) -> tuple[Changes, Lock | Conflict]:
        """One more change: the first that ends all conflict, or else the first that ends this."""
        progress = None
        for line, change in self._options(conflict, changes):
            more = {**{k: v for k, v in changes.items() if k != line}, line: change}
            outcome = self._attempt(more)
            if isinstance(outcome, Lock) or self._is_optional(line):
                return more, outcome
            if progress is None and outcome.cause != conflict.cause:
                progress = more, outcome
        if progress is None or len(changes) > _MOST_CHANGES:
            raise conflict
        return progress

    def _options(self, conflict: Conflict, changes: Changes) -> Iterator[tuple[int, Change]]:
        """What no main script imports gives way first, and only that is ever left out."""
        listed = [one for one in conflict.blamed if self._is_listed(one)]
        for blamed in sorted(listed, key=self._worth):
            line = blamed.where.line or 0
            was = changes[line].was if line in changes else blamed.requirement
            bare = re.split(r"[ <>=!~]", blamed.requirement)[0]
            now = None
            if bare != blamed.requirement and not _has_hashes(self._plan, blamed.name):
                now = bare
            if now or self._is_optional(line):
                yield line, Change(blamed.name, was, now, self._why(blamed, conflict))

    def _worth(self, blamed: Blamed) -> tuple[bool, bool, bool]:
        is_bare = not re.search(r"[ <>=!~]", blamed.requirement)
        return not self._is_optional(blamed.where.line or 0), is_bare, blamed.name == "numpy"

    def _why(self, blamed: Blamed, conflict: Conflict) -> str:
        if re.search(rf"[ `]{re.escape(blamed.name)}`? was not found", conflict.cause):
            return "there is no such package"
        if others := [one.requirement for one in conflict.blamed if one != blamed]:
            return f"it conflicts with {', '.join(others)}"
        return f"it cannot be had with torch {self._plan.torch} and Python {self._plan.python}"

    def _is_listed(self, blamed: Blamed) -> bool:
        """Those under `packages` were chosen for this torch, or have a source."""
        return self._lines[blamed.where.line or 0].startswith("  - ")

    def _is_optional(self, line: int) -> bool:
        return OPTIONAL in self._lines[line]

    def _text(self, changes: Changes) -> str:
        lines = list(self._lines)
        for line, change in changes.items():
            lines[line] = with_comment(lines[line], change.now, str(change))
        body = "\n".join(lines[2:])
        for change in changes.values():
            body = with_remark(body, Remark(str(change), name="" if change.now else change.name))
        return sealed(body)

    def _attempt(self, changes: Changes) -> Lock | Conflict:
        cell = self._plan.cell
        plan = plan_cell(replace(cell, recipe=read_back(self._text(changes), cell.file)))
        try:
            self._last = self._solve(plan, self._last)
        except Conflict as conflict:
            return conflict
        return self._last
