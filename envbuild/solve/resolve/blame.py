"""Find the lines of a recipe that a solver's failure is about."""

from dataclasses import dataclass

from envbuild.core.errors import Location
from envbuild.solve.plan.model import Plan
from envbuild.solve.resolve.failures import SolverFailure, SolverReport
from envbuild.store.uv import Unresolved


@dataclass(frozen=True)
class Blamed:
    """One line of a recipe that takes part in a conflict."""

    name: str
    # The requirement as the recipe has it.
    requirement: str
    where: Location
    # Whether the index or the channel has no package of this name at all.
    not_found: bool = False


class Conflict(Unresolved):
    """A recipe's packages cannot be locked together."""

    blamed: tuple[Blamed, ...] = ()

    def is_same_as(self, other: "Conflict") -> bool:
        """Return whether the solver gave the same explanation about the same lines."""
        return self.cause == other.cause


def with_lines(error: Unresolved, plan: Plan) -> Conflict:
    """Return the error as a conflict that lists the recipe's lines, and points at the first."""
    blamed = _blamed_lines(error.report, plan) if isinstance(error, SolverFailure) else []
    if not blamed:
        return Conflict(error.cause, error.fix, Location(str(plan.file)))
    listing = "".join(f"\n  {line.where}: {line.requirement}" for line in blamed)
    cause = f"{error.cause}\nThe recipe's lines that this concerns:{listing}"
    conflict = Conflict(cause, error.fix, blamed[0].where)
    conflict.blamed = tuple(blamed)
    return conflict


def _blamed_lines(report: SolverReport, plan: Plan) -> list[Blamed]:
    recipe = plan.cell.recipe
    lines = []
    for name, entries in recipe.dependencies.items():
        for entry in entries:
            lines.append(Blamed(name, entry.requirement, entry.where, name in report.not_found))
    for name, spec in recipe.conda.items():
        lines.append(Blamed(name, str(spec), spec.where, name in report.not_found))
    return [line for line in lines if line.name in report.blamed]
