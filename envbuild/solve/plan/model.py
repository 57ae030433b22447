"""Define the plan: a recipe with every choice made, which is then checked and locked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from envbuild.core.errors import Location
from envbuild.core.platform import Platform
from envbuild.knowledge.compat.builds import TorchSource
from envbuild.lock.model import DevPart, Patch, SourceKind
from envbuild.solve.plan.choice import Choice
from envbuild.solve.recipe.loader import Cell


@dataclass(frozen=True)
class SourcePlan:
    """A package that envbuild builds into a wheel."""

    name: str
    kind: SourceKind
    # By kind: the folder's name in extensions/, the path as written, a URL, or the version.
    address: str
    version: str | None = None
    rev: str | None = None
    # The commit that the catalog records for `rev`; it lets locking work without the remote.
    commit: str | None = None
    # Where a person can download that commit as an archive.
    archive: str | None = None
    subdir: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    # The catalog's patches, and the paths of the recipe's own.
    known_patches: tuple[Patch, ...] = ()
    patches: tuple[str, ...] = ()
    port: bool = False
    editable: bool = False
    build_requires: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    # The compute capabilities that it can be compiled for, as ranges. Empty means all.
    sm: str = ""
    # The gigabytes that one compiler may take.
    job_memory: int | None = None
    # For a wheel from an index: the versions that the recipe allows.
    specifier: str = ""
    # Requirements that replace its own for the same packages.
    overrides: tuple[str, ...] = ()
    # True when the catalog knows its dependencies, which are then among the plan's own.
    known: bool = False
    # The variables and arguments that only look like secrets.
    not_secret: tuple[str, ...] = ()
    # Where the recipe names it, for messages. No part of the recipe's meaning.
    where: Location | None = field(default=None, compare=False)


@dataclass(frozen=True)
class ToolchainPlan:
    """These are the compilers. With no `nvcc`, CUDA code compiles only in the user's `image`."""

    conda: tuple[str, ...] = ()
    debian: tuple[str, ...] = ()
    nvcc: str | None = None
    image: str | None = None
    # Requirements for pip's index, where nvcc comes from there.
    wheels: tuple[str, ...] = ()
    # The kind of machine that they run on.
    builder: Platform = Platform.X86_64


@dataclass(frozen=True)
class DevPlan:
    """These are the parts of the toolchain that stay in the environment."""

    parts: tuple[DevPart, ...] = ()
    # conda packages for the environment, and for the headers that the toolchain lacks.
    shell: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    # Why some part that is needed is left out; empty if none is.
    obstacle: str = ""


@dataclass(frozen=True)
class Plan:
    """This is all that is asked of the solvers. Names are normalised as on PyPI: `knn-cuda`."""

    name: str
    # The hash of all that the recipe says about which files to lock.
    meaning: str
    python: str
    cuda: str | None
    torch: str
    torch_source: TorchSource
    glibc: str
    driver: str | None
    gpus: tuple[str, ...]
    # As TORCH_CUDA_ARCH_LIST takes them: ("7.5", "8.6+PTX").
    architectures: tuple[str, ...]
    # Match specs, with Python's, and torch's when it comes from conda-forge.
    conda: tuple[str, ...]
    # Requirements for PyPI, with torch's when it comes from there.
    pip: tuple[str, ...]
    # Requirements for PyTorch's index, with local versions: "torch==2.3.1+cu118".
    torch_index: tuple[str, ...]
    # Bounds that hold for conda and pip alike, if the package is present: "numpy<2".
    constraints: tuple[str, ...]
    sources: tuple[SourcePlan, ...]
    apt: tuple[str, ...]
    toolchain: ToolchainPlan
    dev: DevPlan
    # Each declared package and the modules that prove it. None given: read its metadata.
    declared: Mapping[str, tuple[str, ...]]
    base: str | None
    env: Mapping[str, str]
    smoke: tuple[str, ...]
    # The checkout that the environment is for.
    project: Path | None
    # Hashes of the user's own entries and bounds that had a say, by what they are about.
    own_rows: Mapping[str, str]
    # Requirements that replace those of any wheel for the same packages.
    overrides: tuple[str, ...]
    # Packages that pip must not install, because the plan has another build of the same library.
    excluded: tuple[str, ...]
    # The wheels of the lock that this plan follows, if it follows one.
    locked_wheels: frozenset[str]
    cell: Cell = field(compare=False, repr=False)
    choice: Choice = field(compare=False, repr=False)

    @property
    def platform(self) -> Platform:
        return self.choice.build.platform

    @property
    def file(self) -> Path:
        return self.cell.file
