"""Find the lines of a recipe that a solver's complaint is about."""

import re
from dataclasses import dataclass

from envbuild.core.errors import Location
from envbuild.solve.plan.model import Plan
from envbuild.store.uv import Unresolved


@dataclass(frozen=True)
class Blamed:
    name: str
    # As the recipe asks for it.
    requirement: str
    where: Location


class Conflict(Unresolved):
    """A recipe's packages cannot be locked together."""

    blamed: tuple[Blamed, ...] = ()


def with_lines(error: Unresolved, plan: Plan) -> Conflict:
    """The same complaint, at the first line that it concerns and with a list of all of them."""
    recipe = plan.cell.recipe
    lines = [
        *(
            Blamed(name, one.requirement, one.where)
            for name, entries in recipe.dependencies.items()
            for one in entries
        ),
        *(Blamed(name, str(spec), spec.where) for name, spec in recipe.conda.items()),
    ]
    # The solvers' own sentences hold words, such as `requests`, that are also packages.
    named = re.findall(
        r"(?<![\w.-])([\w.-]+)(?:\[\S*\]|\{[^}]*\})?(?: ?[<>=!~]=?\*?[\d*]|`| was not| does not)"
        r"|(?:you require|versions? of|and) ([\w.-]+?)[,.]?(?![\w.-])"
        r"|(?:package|needed by|provides requested) ([\w.-]+?)(?:-\d[\w.+]*-\w+)?(?![\w.-])",
        error.cause,
    )
    words = {word for pair in named for word in pair}
    blamed = tuple(one for one in lines if one.name in words)
    listed = "".join(f"\n  {one.where}: {one.requirement}" for one in blamed)
    cause = f"{error.cause}\nThe recipe's lines that this concerns:{listed}"
    where = blamed[0].where if blamed else Location(str(plan.file))
    conflict = Conflict(cause if blamed else error.cause, error.fix, where)
    conflict.blamed = blamed
    return conflict
