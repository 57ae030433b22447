"""The changes that envbuild may make to a recipe that nobody has edited, as typed values."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypeAlias

from envbuild.init.recipe_file import EntryKey, RecipeFile
from envbuild.solve.recipe.repository import Remark


@dataclass(frozen=True)
class Add:
    """A new entry: an item of a list such as `apt`, or with a `value` a variable of `env`."""

    key: EntryKey
    value: str | None
    comment: str = field(compare=False)
    # What the user is told.
    message: str = field(compare=False)

    def apply(self, file: RecipeFile) -> RecipeFile:
        """Return the recipe with the entry added."""
        return file.add(self.key, self.comment, self.value)


@dataclass(frozen=True)
class Loosen:
    """Another requirement for a package. It is recorded under `departures`."""

    key: EntryKey
    requirement: str
    comment: str = field(compare=False)
    message: str = field(compare=False)

    def apply(self, file: RecipeFile) -> RecipeFile:
        """Return the recipe with the new requirement."""
        return file.loosen(self.key, self.requirement, self.comment).record(Remark(self.comment))


@dataclass(frozen=True)
class Drop:
    """The removal of a package or an asset. It is recorded under `gaps`."""

    key: EntryKey
    gap: Remark = field(compare=False)
    comment: str = field(compare=False)
    message: str = field(compare=False)

    def apply(self, file: RecipeFile) -> RecipeFile:
        """Return the recipe without the entry."""
        return file.drop(self.key, self.comment).record(self.gap)


Amendment: TypeAlias = Add | Loosen | Drop


class Keep(Enum):
    """The condition on which a remedy is written to the recipe."""

    # It is right whatever happens next, such as dropping a dead link.
    AT_ONCE = auto()
    # It is pointless unless the step then succeeds.
    ON_SUCCESS = auto()
    # The same, and it is taken back if the step succeeds without it.
    IF_NEEDED = auto()


@dataclass(frozen=True)
class Remedy:
    """One answer to a diagnosis: amendments that are made together."""

    amendments: tuple[Amendment, ...]
    keep: Keep = Keep.AT_ONCE
    # It changes what a main script needs, so it is taken only if a trial shows that it helps.
    needs_trial: bool = False
