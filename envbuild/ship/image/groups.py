"""Cut packages into layers so that a small change to a recipe changes few bytes.

A package's layer depends on that package alone, never on its neighbours. Docker reuses a layer
only together with all those below it, so what changes most often comes last.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

from envbuild.lock.model import CondaPackage, File, IndexFile, is_compiled_against

OWN_LAYER = 100_000_000
SMALL = 5_000_000
SMALL_GROUPS = 4


@dataclass(frozen=True)
class Group:
    name: str
    packages: tuple[File, ...]

    @property
    def size(self) -> int:
        return sum(package.size for package in self.packages)

    @property
    def changes_often(self) -> bool:
        return all(isinstance(one, IndexFile) and one.size < SMALL for one in self.packages)


def _place(package: CondaPackage | IndexFile) -> tuple[int, str]:
    kind = "conda packages" if isinstance(package, CondaPackage) else "wheels"
    core = is_compiled_against(package)
    if package.size >= OWN_LAYER:
        # bzip2 keeps one core busy for longest, and Docker can load what lies below meanwhile.
        return 3 if core and package.file.endswith(".bz2") else 0, package.name
    if package.size >= SMALL:
        return 1, f"{'core' if core else 'other'} {kind}"
    if core or isinstance(package, CondaPackage):
        return 2, f"small {'core' if core else 'other'} {kind}"
    return 3, f"small wheels {zlib.crc32(package.name.encode()) % SMALL_GROUPS + 1}"


def _grouped(packages: Iterable[CondaPackage | IndexFile]) -> list[Group]:
    places: dict[tuple[int, str], list[File]] = {}
    for package in packages:
        places.setdefault(_place(package), []).append(package)
    return [Group(name, tuple(places[rank, name])) for rank, name in sorted(places)]


def groups(
    conda: Iterable[CondaPackage], wheels: Iterable[IndexFile], *, core: bool
) -> list[Group]:
    """Each group holds only conda packages, in their order of installation, or only wheels."""
    return [
        *_grouped(package for package in conda if is_compiled_against(package) == core),
        *_grouped(wheel for wheel in wheels if is_compiled_against(wheel) == core),
    ]
