"""What the repair table needs to know about a recipe, its checkout and the package indexes."""

from dataclasses import dataclass
from functools import cached_property

from envbuild.init.necessity import optional_packages, reached_packages
from envbuild.init.recipe_file import RecipeFile
from envbuild.init.repair.lookups import PackageLookups
from envbuild.init.repository import Repository
from envbuild.solve.recipe.model import Recipe
from envbuild.source.checkout import Checkout


@dataclass(frozen=True)
class RecipeUnderRepair:
    """A recipe as it is on disk. Each fact is worked out when a row of the table first asks."""

    file: RecipeFile
    # All that it says, with what it inherits.
    settings: Recipe

    @cached_property
    def repository(self) -> Repository | None:
        """Read the project as it is now, if the recipe has one."""
        if self.settings.project is None:
            return None
        return Repository(Checkout(self.file.path.parent / self.settings.project))

    @cached_property
    def lookups(self) -> PackageLookups:
        """Return the way to ask the package indexes."""
        return PackageLookups(self.settings.as_of)

    @property
    def packages(self) -> list[str]:
        """List the names under `packages`, `pip` and `conda`."""
        return [*self.settings.dependencies, *self.settings.conda]

    @cached_property
    def optional_packages(self) -> set[str]:
        """Ask the import graph which of the recipe's packages no main script is sure to need."""
        if self.repository is None:
            return set()
        dependencies = {name: entries[0] for name, entries in self.settings.dependencies.items()}
        return optional_packages(self.repository, dependencies, self.settings.conda)

    @cached_property
    def reached_packages(self) -> set[str]:
        """Ask the import graph which of the recipe's packages a main script may import."""
        return reached_packages(self.repository, self.packages) if self.repository else set()

    def has_hashes(self, name: str) -> bool:
        """Return whether the authors vouch for certain files of a package. Its pin then stays."""
        return any(stated.name == name for stated in self.settings.hashes or ())

    def has_decided_on(self, name: str) -> bool:
        """Return whether the recipe has a package, or has left it out because it is broken."""
        given_up = [gap.name for gap in self.settings.gaps or () if not gap.module]
        return name in (*self.packages, *given_up)
