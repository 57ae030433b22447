"""What can go wrong with a recipe, as typed values. The step that failed makes them."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from envbuild.solve.recipe.assets import AssetRequest


@dataclass(frozen=True)
class NetworkFailure:
    """A server gave no real answer. That says nothing about the recipe."""


class ConflictingPackage(NamedTuple):
    """A package of the recipe that a solver complains about."""

    name: str
    requirement: str
    # False if no index or channel has a package of this name.
    exists: bool


@dataclass(frozen=True)
class VersionConflict:
    """These packages cannot be locked together, or not with this torch and Python."""

    packages: tuple[ConflictingPackage, ...]
    torch: str
    python: str
    # The solver's own words. They only tell one conflict from another.
    complaint: str


class PinWithoutWheel(NamedTuple):
    """A pin whose releases have no wheel, and the first later release that has one."""

    name: str
    requirement_with_wheel: str


@dataclass(frozen=True)
class PinsWithoutWheels:
    """These pins would have to be compiled, which seldom works with a later Python."""

    pins: tuple[PinWithoutWheel, ...]
    python: str


@dataclass(frozen=True)
class DeadAsset:
    """A server or a library says that this asset does not exist."""

    asset: AssetRequest
    reason: str


@dataclass(frozen=True)
class BuildFailure:
    """A package does not build, and would fail again."""

    package: str
    message: str = field(compare=False)


@dataclass(frozen=True)
class MissingHeaders:
    """A package's build lacks a header or a library that this conda package has."""

    package: str
    lacking: str
    conda_package: str


class UnmetRequirement(NamedTuple):
    """A built wheel requires a package that the environment lacks."""

    name: str
    requirement: str
    needed_by: str


@dataclass(frozen=True)
class UnmetRequirements:
    """Some setup.py files tell what they require only when they are built."""

    requirements: tuple[UnmetRequirement, ...]


class FailedImport(NamedTuple):
    """A package whose import fails through a fault of its own."""

    package: str
    message: str


@dataclass(frozen=True)
class FailedImports:
    """These imports are all that failed in the smoke test."""

    imports: tuple[FailedImport, ...]


class MissingLibrary(NamedTuple):
    """A shared library that the environment lacks, and the Debian package that has it."""

    soname: str
    needed_by: str
    debian_package: str


@dataclass(frozen=True)
class MissingLibraries:
    """Old wheels expect libraries that every desktop has, and say so nowhere."""

    libraries: tuple[MissingLibrary, ...]


@dataclass(frozen=True)
class MissingSearchPath:
    """A main script imports from these folders of the project, which Python does not search."""

    folders: tuple[str, ...]


class MissingModule(NamedTuple):
    """Python did not find a module."""

    # Its whole dotted name.
    name: str
    # A line of the project, a package or a command.
    needed_by: str
    # False if only a function, a condition or a side script imports it.
    is_required: bool = True
    # Whether its top package is known to be the project's own.
    is_own: bool = False


@dataclass(frozen=True)
class MissingModules:
    """One run missed all these, so that one amendment can add them all."""

    modules: tuple[MissingModule, ...]


@dataclass(frozen=True)
class MissingProgram:
    """The code started a program that the environment lacks."""

    name: str
    needed_by: str


@dataclass(frozen=True)
class MissingDownload:
    """The code tried to download a file."""

    address: str
    # Where it was to be saved: a path from the project, an absolute one, or "" if unknown.
    destination: str
    needed_by: str


@dataclass(frozen=True)
class RemovedName:
    """The code uses a name or an argument that the locked release of a package no longer has."""

    package: str
    name: str
    needed_by: str
    # The newest release that has all that the code uses of the package. It has been tried.
    last_release: str


class OlderRelease(NamedTuple):
    """A release that is older than the locked one."""

    package: str
    version: str


@dataclass(frozen=True)
class LaterDependencies:
    """An import fails inside a package, because what the package needs is younger than it."""

    package: str
    # The releases of that package's own day. They have been tried together.
    releases: tuple[OlderRelease, ...]


@dataclass(frozen=True)
class OutdatedPin:
    """An import fails or a name is missing, because the recipe pins a package too low."""

    package: str
    # What fails, for the comment in the recipe.
    why: str
    # A later release that every package accepts. It has been tried.
    working_release: str


Diagnosis: TypeAlias = (
    NetworkFailure
    | VersionConflict
    | PinsWithoutWheels
    | DeadAsset
    | BuildFailure
    | FailedImports
    | MissingLibraries
    | MissingSearchPath
    | MissingHeaders
    | UnmetRequirements
    | MissingModules
    | MissingProgram
    | MissingDownload
    | RemovedName
    | LaterDependencies
    | OutdatedPin
)
