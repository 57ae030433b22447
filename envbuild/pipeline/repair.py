"""The one repair loop: run a step, diagnose its failure, amend the recipe, and run it again.

Solving, pinning assets and building each run in this loop, so an amendment repeats only the step
that failed. A recipe that a person has edited is never amended: the same diagnosis then gives the
line to add.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Generic, TypeVar

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import warn
from envbuild.init.recipe_file import EntryKey, RecipeFile
from envbuild.init.repair.amendments import Add, Amendment, Drop, Keep, Loosen, Remedy, SetVariable
from envbuild.init.repair.diagnoses import Diagnosis, NetworkFailure
from envbuild.solve.recipe.loader import Cell

if TYPE_CHECKING:
    from envbuild.init.repair.under_repair import RecipeUnderRepair

Result = TypeVar("Result")

MOST_REMEDIES = 40


@dataclass(frozen=True)
class Attempt(Generic[Result]):
    """How one run of a step ended, and what it showed to be wrong with the recipe."""

    # The step's result, or the error to raise if no remedy is found.
    outcome: Result | EnvbuildError
    diagnoses: tuple[Diagnosis, ...] = ()

    @property
    def succeeded(self) -> bool:
        """Return whether the step gave a result with nothing left to repair."""
        return not self.diagnoses and not isinstance(self.outcome, EnvbuildError)

    def result(self) -> Result:
        """Return the step's result, or raise its error."""
        if isinstance(self.outcome, EnvbuildError):
            raise self.outcome
        return self.outcome


class Amendable(EnvbuildError):
    """A step raises this to stop half way, because the loop is about to amend the recipe."""

    def __init__(self, diagnoses: Sequence[Diagnosis]) -> None:
        super().__init__("the recipe is still being corrected", "Run the command again.")
        self.diagnoses = tuple(diagnoses)


def run_with_repairs(
    cell: Cell,
    step: Callable[[Cell], Attempt[Result]],
    foresee: Callable[[], Sequence[Diagnosis]] = tuple,
) -> Result:
    """Run `step` until it succeeds or nothing more can be amended, and return its last result.

    `step` gets `cell` itself, or a copy with the amended recipe. `foresee` gives the diagnoses that
    are known without a run; it is called only if the recipe may be amended.
    """
    return RepairLoop(cell, step).run(foresee).result()


def _final_amendments(remedies: Sequence[Remedy]) -> list[Amendment]:
    """List the amendments of the remedies. Of two for one entry, the later replaces the earlier."""
    by_key: dict[EntryKey, Amendment] = {}
    for remedy in remedies:
        for amendment in remedy.amendments:
            by_key.pop(amendment.key, None)
            by_key[amendment.key] = amendment
    return list(by_key.values())


class RepairLoop(Generic[Result]):
    """The state of one loop. A long step may ask it, half way, whether going on is worth while."""

    def __init__(self, cell: Cell, step: Callable[[Cell], Attempt[Result]]) -> None:
        self._cell = cell
        self._step = step
        # The recipe on disk, and the remedies that have been taken and not yet written to it.
        self._file = RecipeFile.read(cell.file)
        self._pending: list[Remedy] = []
        self._taken: set[Amendment] = set()
        self._under_repair: RecipeUnderRepair | None = None

    def run(self, foresee: Callable[[], Sequence[Diagnosis]] = tuple) -> Attempt[Result]:
        """Return the last attempt. Pending remedies are written only if it succeeded."""
        if not self._file.is_unedited():
            return self._step(self._cell)
        for remedy in self._untried_remedies(foresee()):
            self._take(remedy)
        attempt = self._attempt(self._pending)

        for _ in range(MOST_REMEDIES):
            if not attempt.diagnoses or not self._follow_file_on_disk():
                break
            next_attempt = self._try_a_remedy(attempt)
            if next_attempt is None:
                break
            attempt = next_attempt

        if self._pending and attempt.succeeded:
            attempt = self._take_back_needless_remedies(attempt)
            if RecipeFile.read(self._file.path) != self._file:  # it was edited while the step ran
                return self._step(self._cell)
            self._write_pending()
        return attempt

    def can_amend(self, diagnoses: Sequence[Diagnosis]) -> bool:
        """Return whether the loop would amend the recipe, if the step ended with these now."""
        may_amend = self._follow_file_on_disk() and self._file.is_unedited()
        return may_amend and bool(self._untried_remedies(diagnoses))

    def advice(self, diagnoses: Sequence[Diagnosis]) -> list[str]:
        """Say which lines would answer the diagnoses, if the recipe is the user's to change."""
        if self._file.is_unedited():
            return []
        lines = []
        for amendment in _final_amendments(self._untried_remedies(diagnoses)):
            if isinstance(amendment, Add | SetVariable):
                lines.append(f"In {self._file.path.name}, {amendment.advice}.")
        return lines

    def _follow_file_on_disk(self) -> bool:
        """Return whether the recipe may still be amended. A step may itself have amended it."""
        on_disk = RecipeFile.read(self._file.path)
        if on_disk != self._file and (self._pending or not on_disk.is_unedited()):
            return False
        self._file = on_disk
        return True

    def _untried_remedies(self, diagnoses: Sequence[Diagnosis]) -> list[Remedy]:
        """Look the diagnoses up in the table, and skip what has been tried before."""
        if not diagnoses or NetworkFailure() in diagnoses:
            return []
        # The table reads the project's code, which is slow to import.
        from envbuild.init.repair.table import remedies_for
        from envbuild.init.repair.under_repair import RecipeUnderRepair

        if self._under_repair is None or self._under_repair.file != self._file:
            # An edited recipe may extend another, so its own text is not all of it.
            settings = self._file.recipe if self._file.is_unedited() else self._cell.recipe
            self._under_repair = RecipeUnderRepair(self._file, settings)
        remedies = []
        for diagnosis in diagnoses:
            for remedy in remedies_for(diagnosis, self._under_repair):
                if self._taken.isdisjoint(remedy.amendments):
                    remedies.append(remedy)
        return remedies

    def _try_a_remedy(self, failed: Attempt[Result]) -> Attempt[Result] | None:
        """Take one remedy and return the attempt with it, or return None if none helps.

        That is the first remedy that needs no trial or makes the step succeed. Failing that, it is
        the first that at least gets past this failure. Remedies that only add are taken together.
        """
        second_best = None
        remedies = self._untried_remedies(failed.diagnoses)
        if remedies and remedies[0].only_adds:
            additions = [remedy for remedy in remedies if remedy.only_adds]
            self._take(Remedy(tuple(_final_amendments(additions))))
            return self._attempt(self._pending)
        for remedy in remedies:
            if not remedy.needs_trial:
                self._take(remedy)
                return self._attempt(self._pending)
            trial = self._attempt([*self._pending, remedy])
            if trial.succeeded:
                self._take(remedy)
                return trial
            if second_best is None and trial.diagnoses != failed.diagnoses:
                second_best = remedy, trial
        if second_best is None:
            return None
        remedy, trial = second_best
        self._take(remedy)
        return trial

    def _take(self, remedy: Remedy) -> None:
        self._taken.update(remedy.amendments)
        self._pending.append(remedy)
        if remedy.keep is Keep.AT_ONCE:
            self._write_pending()

    def _take_back_needless_remedies(self, success: Attempt[Result]) -> Attempt[Result]:
        """Undo each remedy that a later one has made needless. The last one is always needed."""
        for remedy in self._pending[:-1]:
            if remedy.keep is Keep.IF_NEEDED:
                fewer = [kept for kept in self._pending if kept is not remedy]
                if _final_amendments(fewer) == _final_amendments(self._pending):
                    continue  # a later remedy has replaced it
                attempt = self._attempt(fewer)
                if attempt.succeeded:
                    self._pending, success = fewer, attempt
        return success

    def _amended(self, remedies: Sequence[Remedy]) -> RecipeFile:
        file = self._file
        for amendment in _final_amendments(remedies):
            file = amendment.apply(file)
        return file

    def _attempt(self, remedies: Sequence[Remedy]) -> Attempt[Result]:
        """Run the step as if the remedies were in the recipe."""
        if not remedies:
            return self._step(self._cell)
        return self._step(replace(self._cell, recipe=self._amended(remedies).recipe))

    def _write_pending(self) -> None:
        """Write the pending remedies to the recipe, and show each amendment."""
        self._file = self._amended(self._pending)
        self._file.save()
        self._cell = replace(self._cell, recipe=self._file.recipe)
        for amendment in _final_amendments(self._pending):
            has_own_line = isinstance(amendment, Loosen | Drop)
            warn(amendment.message if has_own_line else f"{self._file.path}: {amendment.message}")
        self._pending = []
