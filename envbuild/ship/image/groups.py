"""Cut packages into layers so that a small change to a recipe changes few bytes.

A package's layer depends on that package alone, never on its neighbours. Docker reuses a layer
only together with all those below it, so what changes most often comes last.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

from envbuild.lock.model import CondaPackage, File, IndexFile, is_compiled_against

# Sizes of a package's download: from the first it gets a layer, and below the second it is small.
OWN_LAYER = 100_000_000
SMALL = 5_000_000
# The number of layers over which small wheels are spread.
SMALL_GROUPS = 4


@dataclass(frozen=True)
class LayerGroup:
    """A group is the packages that share one layer."""

    name: str
    packages: tuple[File, ...]

    @property
    def size(self) -> int:
        return sum(package.size for package in self.packages)

    @property
    def changes_often(self) -> bool:
        """Return whether it holds only small wheels, which recipes add and drop most often."""
        return all(
            isinstance(package, IndexFile) and package.size < SMALL for package in self.packages
        )


def groups(
    conda: Iterable[CondaPackage], wheels: Iterable[IndexFile], *, core: bool
) -> list[LayerGroup]:
    """Group the core packages, which extensions are compiled against, or else all the others.

    Each group holds only conda packages, in their order of installation, or only wheels.
    """
    chosen_conda = [package for package in conda if is_compiled_against(package) == core]
    chosen_wheels = [wheel for wheel in wheels if is_compiled_against(wheel) == core]
    return _group_by_layer(chosen_conda) + _group_by_layer(chosen_wheels)


def _group_by_layer(packages: Iterable[CondaPackage | IndexFile]) -> list[LayerGroup]:
    by_layer: dict[tuple[int, str], list[File]] = {}
    for package in packages:
        by_layer.setdefault(_layer_for(package), []).append(package)
    return [LayerGroup(name, tuple(by_layer[rank, name])) for rank, name in sorted(by_layer)]


def _layer_for(package: CondaPackage | IndexFile) -> tuple[int, str]:
    """Return the rank and the name of a package's layer. A lower rank lies lower in the image."""
    is_conda = isinstance(package, CondaPackage)
    is_core = is_compiled_against(package)
    kind = "conda packages" if is_conda else "wheels"
    role = "core" if is_core else "other"
    if package.size >= OWN_LAYER:
        if is_core and package.file.endswith(".bz2"):
            # bzip2 is slow to unpack, and Docker can load what lies below meanwhile.
            return 3, package.name
        return 0, package.name
    if package.size >= SMALL:
        return 1, f"{role} {kind}"
    if is_core or is_conda:
        return 2, f"small {role} {kind}"
    number = zlib.crc32(package.name.encode()) % SMALL_GROUPS + 1
    return 3, f"small wheels {number}"
