"""What a repository needs: the result of the merge, from which the recipe is written."""

from collections.abc import Mapping, Set
from dataclasses import dataclass

from envbuild.core.document import Text
from envbuild.core.errors import Location
from envbuild.init.claims import AssetEntry
from envbuild.init.observations import Observation
from envbuild.solve.recipe.dependencies import CondaSpec, Dependency


@dataclass(frozen=True)
class Needs:
    """One answer on each subject. Every location says which line asked for it."""

    # Until the versions are chosen, `python` and `torch` are among them.
    dependencies: Mapping[str, Dependency]
    # A version, or "cpu".
    cuda: Text | None
    conda: Mapping[str, CondaSpec]
    apt: Mapping[str, Location]
    variables: Mapping[str, Text]
    assets: tuple[tuple[AssetEntry, Location], ...]
    compiles_at_run_time: Location | None
    # By pip's option and its address.
    indexes: Mapping[tuple[str, str], Location]
    # By the requirement that they stand behind, such as six==1.16.0.
    hashes: Mapping[str, Set[str]]
    files_with_hashes: Set[str]
    # The files that list packages.
    files_read: Set[str]
    observations: tuple[Observation, ...]

    def specifier(self, name: str) -> str:
        """Return the versions that are asked of a package, or "" if any will do."""
        return self.dependencies[name].specifier if name in self.dependencies else ""
