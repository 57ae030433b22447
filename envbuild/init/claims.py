"""A claim is one thing that a repository says. Readers make claims, and the merge weighs them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import TypeAlias

from envbuild.core.errors import Location
from envbuild.init.observations import Observation
from envbuild.init.subprojects import Subproject
from envbuild.init.usage import ModuleUse, Need
from envbuild.solve.recipe.dependencies import CondaSpec, Dependency

# Stands for the project at the root, whose name only its setup.py gives.
ITSELF = "this-repository"
# One entry of `assets`, as it is written.
AssetEntry: TypeAlias = dict[str, str | tuple[str, ...]]


class Trust(IntEnum):
    """How much a claim counts. Of two claims with the same trust, the earlier one wins."""

    # From a file that a document only links to. It gives versions, and no packages.
    LINKED = 1
    # From instructions for a data set, a tool or another system. A package is taken only if a main
    # script is sure to import it.
    OPTIONAL = 2
    # From the main instructions, or from the code.
    MAIN = 3


class Standing(IntEnum):
    """How sure it is that a file of packages is the one in use. The surest comes first."""

    # A document, or a file that the main instructions name.
    INSTRUCTED = 1
    # The file from which a lock was made.
    MANIFEST = 2
    LOCK = 3
    PRESENT = 4
    # Only a part of the README that is commented out names it.
    RETIRED = 5


@dataclass(frozen=True)
class PackageSource:
    """The subject is a file that says what to install. The last claim on it stands."""

    standing: Standing


@dataclass(frozen=True)
class StatedVersion:
    """The subject, which is "python", "torch" or "cuda", has this version."""

    # A specifier. For CUDA it is a version, or "cpu".
    version: str
    # The CUDA that a version of torch names, as 2.1.0+cu118 does.
    cuda: str | None = None


@dataclass(frozen=True)
class BuildSettings:
    """The options and variables of the command that installs a package."""

    options: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    # Those that earlier commands exported.
    exported: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Wanted:
    """The authors install this package."""

    dependency: Dependency
    # Its --hash options.
    digests: tuple[str, ...] = ()
    build: BuildSettings | None = None


@dataclass(frozen=True)
class Mentioned:
    """A list in prose asks for this package. Any install command or file outweighs that."""

    dependency: Dependency


@dataclass(frozen=True)
class VersionConstraint:
    """These versions hold, if something else asks for the package."""

    dependency: Dependency


@dataclass(frozen=True)
class OnceInstalled:
    """An author's machine had this package. It is taken only if the code imports it."""

    dependency: Dependency


@dataclass(frozen=True)
class LockedVersion:
    """conda installed this release. It counts if a list or an import asks for the package."""

    dependency: Dependency
    # The same under conda's name, where that is known.
    spec: CondaSpec | None = None


@dataclass(frozen=True)
class InstalledModule:
    """An environment shows that the subject, a top module, belongs to this package."""

    package: str


@dataclass(frozen=True)
class NamedElsewhere:
    """A source that was set aside lists this package. It only explains an unknown import."""

    dependency: Dependency


@dataclass(frozen=True)
class BuiltLocally:
    """A freeze or an environment shows that an author built the subject from a folder."""

    specifier: str = ""


@dataclass(frozen=True)
class UnfetchedSubmodule:
    """The subject is the folder of a git submodule, and it is empty."""

    commit: str | None


@dataclass(frozen=True)
class ImageVariable:
    """A Dockerfile sets the subject, a variable, for all that runs in its image."""

    value: str


@dataclass(frozen=True)
class WantedFromConda:
    """The authors install this conda package, which is not known on pip's index."""

    spec: CondaSpec


@dataclass(frozen=True)
class WantedFromApt:
    """One command installs these Debian packages."""

    packages: tuple[str, ...]


@dataclass(frozen=True)
class PipIndex:
    """pip is told to look for packages at the subject, an address or a folder."""

    # pip's option, such as "extra-index-url".
    kind: str


@dataclass(frozen=True)
class OwnName:
    """The subject is the repository's own name as a package."""


@dataclass(frozen=True)
class FileRead:
    """A reader has read the subject, a file, so that no later one needs to."""


@dataclass(frozen=True)
class BuildableProject:
    """A folder has a setup.py. The fields say how much the scripts need what it builds."""

    project: Subproject
    # Its `install_requires`, which count only if the project is taken.
    requirements: tuple["Claim", ...]
    # conda's packages of the headers that its sources include.
    headers: tuple[str, ...]
    need_of_modules: Need
    need_of_packages: Need
    # No file that a script reaches mentions it.
    is_unused: bool
    has_empty_submodule: bool
    # Where a script imports it under a try/except that does without it.
    guarded_import: Location | None
    # Why it need not be built unless an install command names it.
    why_needless: str | None


@dataclass(frozen=True)
class CMakeModule:
    """The subject is a Python module that only CMake builds."""

    folder: str


@dataclass(frozen=True)
class ImportedModule:
    """The code imports the subject, a top module."""

    use: ModuleUse
    # The repository has a file or a folder of that name, which a changed `sys.path` could find.
    may_be_own: bool


@dataclass(frozen=True)
class RetiredImport:
    """The code imports the subject, a module such as apex.amp that its package has dropped."""

    advice: str


@dataclass(frozen=True)
class StartedProgram:
    """A main script starts the subject, a program whose Debian package has the same name."""


@dataclass(frozen=True)
class CompilesAtRunTime:
    """The code compiles something while it runs, so the environment must keep its compilers."""


@dataclass(frozen=True)
class DownloadingCall:
    """The subject is a function or a program that downloads something."""

    # None: the code does not name what it downloads, or `assets` cannot hold it.
    entry: AssetEntry | None
    # A main script is sure to reach the file.
    is_required: bool


ClaimValue: TypeAlias = (
    StatedVersion
    | Wanted
    | Mentioned
    | VersionConstraint
    | OnceInstalled
    | LockedVersion
    | InstalledModule
    | NamedElsewhere
    | BuiltLocally
    | UnfetchedSubmodule
    | ImageVariable
    | PackageSource
    | WantedFromConda
    | WantedFromApt
    | PipIndex
    | OwnName
    | FileRead
    | BuildableProject
    | CMakeModule
    | ImportedModule
    | RetiredImport
    | StartedProgram
    | CompilesAtRunTime
    | DownloadingCall
    | Observation
)


@dataclass(frozen=True)
class Claim:
    """One statement of a repository."""

    # What it is about: the name of a package, a module, a program or a file.
    subject: str
    value: ClaimValue
    location: Location
    trust: Trust = Trust.MAIN


def about_package(value: Wanted | Mentioned | VersionConstraint | OnceInstalled) -> Claim:
    """Make a claim about a package, at the line that names it."""
    return Claim(value.dependency.name, value, value.dependency.where)


def reported(observation: Observation) -> Claim:
    """Make a claim that only tells the user something, such as that a line cannot be read."""
    return Claim(observation.where.file, observation, observation.where)


def with_trust(claims: Iterable[Claim], trust: Trust) -> Iterator[Claim]:
    """Yield the claims with another trust."""
    for claim in claims:
        yield replace(claim, trust=trust)
