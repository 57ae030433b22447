"""The changes that envbuild may make to a recipe that nobody has edited, as typed values."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypeAlias

from envbuild.init.recipe_file import EntryKey, RecipeFile, scalar
from envbuild.solve.recipe.repository import Remark


@dataclass(frozen=True)
class Add:
    """A new entry of a section, such as `- six` under `pip`."""

    key: EntryKey
    entry: str
    # Why it is needed.
    comment: str = field(compare=False)

    @property
    def message(self) -> str:
        """Tell the user what was done."""
        return f"added {self.key.name} to `{self.key.section}`: {self.comment}"

    @property
    def advice(self) -> str:
        """Tell the owner of an edited recipe what to do."""
        return f"add `{self.entry}` under `{self.key.section}:`, because {self.comment}"

    def apply(self, file: RecipeFile) -> RecipeFile:
        """Return the recipe with the entry added."""
        return file.add(self.key.section, self.entry, self.comment)


@dataclass(frozen=True)
class SetVariable:
    """A value for a variable under `env`."""

    key: EntryKey
    value: str
    comment: str = field(compare=False)

    @property
    def message(self) -> str:
        """Tell the user what was done."""
        return f"set {self.key.name}={self.value} under `env`: {self.comment}"

    @property
    def advice(self) -> str:
        """Tell the owner of an edited recipe what to do."""
        return f"put `{self.key.name}: {scalar(self.value)}` under `env:`, because {self.comment}"

    def apply(self, file: RecipeFile) -> RecipeFile:
        """Return the recipe with the variable set."""
        return file.set_variable(self.key.name, self.value, self.comment)


@dataclass(frozen=True)
class AddHeaders:
    """A conda package for the `headers` of a package that is compiled."""

    key: EntryKey
    package: str
    comment: str = field(compare=False)

    @property
    def message(self) -> str:
        """Tell the user what was done."""
        return f"added {self.package} to the `headers` of {self.key.name}: {self.comment}"

    def apply(self, file: RecipeFile) -> RecipeFile:
        """Return the recipe with the package among the headers."""
        return file.add_headers(self.key, self.package, self.comment)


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
    """The removal of a package or an asset. It is a gap if its remark has a name."""

    key: EntryKey
    gap: Remark = field(compare=False)
    comment: str = field(compare=False)
    message: str = field(compare=False)

    def apply(self, file: RecipeFile) -> RecipeFile:
        """Return the recipe without the entry."""
        return file.drop(self.key, self.comment).record(self.gap)


Amendment: TypeAlias = Add | SetVariable | AddHeaders | Loosen | Drop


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

    @property
    def only_adds(self) -> bool:
        """Return whether it takes nothing away, so that it can be made beside others."""
        return all(isinstance(amendment, Add | SetVariable) for amendment in self.amendments)
