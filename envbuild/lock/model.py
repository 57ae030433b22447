"""What a lock holds: every file by name, size and hash, and channels in place of hosts."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, StringConstraints, model_validator

from envbuild.core.platform import Platform
from envbuild.core.report import Record

# Stands for the value of a variable that is a secret. The recipe supplies it at each build.
MASK = "***"

Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Commit = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}$")]
# These become paths and words in scripts, so a lock from elsewhere cannot smuggle anything in.
Word = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.+!~:=-]*$")]
PoolPath = Annotated[str, StringConstraints(pattern=r"^pool(/[a-z0-9][a-z0-9.+-]*)+$")]
SourceKind = Literal["shipped", "path", "git", "url", "sdist", "wheels"]
Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_]\w*$")]
Module = Annotated[str, StringConstraints(pattern=r"^\w+$")]
DevPart = Literal["c", "c++", "cuda-headers", "nvcc"]
CUDA_PARTS: frozenset[DevPart] = frozenset({"cuda-headers", "nvcc"})
# A model on the Hugging Face hub. Its cache joins the parts with `--`, so no part holds that.
HUB_NAME = r"(?!.*(--|\.\.))([A-Za-z0-9][\w.-]*/)?\w[\w.-]*"


def is_plain_path(path: str) -> bool:
    """Return whether a path is relative, stays in its folder, and fits any Linux file system."""
    parts = path.split("/")
    fits = path.isprintable() and all(len(part.encode()) < 256 for part in parts)
    return fits and all(part not in ("", ".", "..") for part in parts)


def _require_plain_path(path: str) -> str:
    if not is_plain_path(path):
        raise ValueError("it is not a plain relative path")
    return path


def _require_inside_source(path: str) -> str:
    if path.startswith("/") or ".." in path.split("/"):
        raise ValueError("it leads out of the source")
    return path


class Locked(Record):
    """A part of a lock. An unknown field in it is an error."""

    model_config = ConfigDict(extra="forbid")


class File(Locked):
    """A package's file, pinned by its size and hash."""

    name: Word
    version: Word
    file: Word
    size: int
    sha256: Sha256


class CondaPackage(File):
    """A file of a conda channel."""

    channel: Word
    subdir: Literal["linux-64", "linux-aarch64", "noarch"]
    license: str | None = None
    # Python, torch, numpy and what they need. See `is_compiled_against`.
    core: bool = False


class IndexFile(File):
    """A wheel or an sdist on a package index."""

    # "pypi" is the user's pip indexes; "pytorch/cu118" is one build of PyTorch's index.
    index: Annotated[str, StringConstraints(pattern=r"^(pypi|pytorch/\w+)$")]
    core: bool = False


def is_compiled_against(package: CondaPackage | IndexFile) -> bool:
    """Return whether extensions are compiled against this package.

    That is the core, and the C++ library: Python does not need it, and Debian's is older than
    gcc 13.
    """
    is_conda = isinstance(package, CondaPackage)
    return package.core or (is_conda and package.name in ("libstdcxx", "libstdcxx-ng"))


class DebianPackage(File):
    """A file in Debian's pool."""

    folder: PoolPath
    # When the index that lists it was published, if that is not the lock's `debian_time`.
    published: Word | None = None


class Patch(Locked):
    """A patch that is applied to a source before its build."""

    name: str
    # One character for each byte, because a patch may be in any encoding, or in several.
    text: str

    @classmethod
    def of(cls, name: str, content: bytes) -> Self:
        """Make a patch from a file's bytes."""
        return cls(name=name, text=content.decode("latin-1"))

    @property
    def content(self) -> bytes:
        return self.text.encode("latin-1")


class Source(Locked):
    """A package to build, with all that its build needs.

    A folder on disk has no pin and no address: the recipe says where it is on each machine, and it
    is hashed at each build.
    """

    name: Word
    kind: SourceKind
    version: Word | None = None
    # A repository, an archive or an index of wheels, without credentials; or the folder's name
    # in extensions/.
    address: Annotated[str, StringConstraints(pattern=r"^([\w-]*|\w[^\s]*:[^\s]+)$")] = ""
    # Where a person can download `commit` as an archive.
    archive: str | None = None
    commit: Commit | None = None
    download: File | None = None
    sdist: IndexFile | None = None
    subdir: Annotated[str, AfterValidator(_require_inside_source)] | None = None
    env: dict[Variable, str] = Field(default_factory=dict)
    patches: tuple[Patch, ...] = ()
    port: bool = False
    # Only what it compiles is installed. Its Python stays in the checkout.
    editable: bool = False
    build_with: tuple[IndexFile, ...] = ()
    # Other sources of this lock, which are built first and installed for its build.
    build_after: tuple[Word, ...] = ()
    arguments: tuple[str, ...] = ()
    # The conda packages of the toolchain whose headers and libraries it uses.
    headers: tuple[str, ...] = ()
    # The compute capabilities that it can be compiled for, as ranges. Empty: all.
    sm: Annotated[str, StringConstraints(pattern=r"^[0-9 -]*$")] = ""
    # Gigabytes that one compiler may take.
    job_memory: Annotated[int, Field(gt=0)] | None = None


class Torch(Locked):
    """This says which build of torch is locked, and where it comes from."""

    version: Word
    cuda: Word | None
    source: Literal["pypi", "conda-forge", "pytorch"]


class Toolchain(Locked):
    """This holds the compilers and headers that the sources are built with."""

    nvcc: Word | None = None
    # The user's own image with compilers.
    image: str | None = None
    conda: tuple[CondaPackage, ...] = ()
    debian: tuple[DebianPackage, ...] = ()
    # nvcc, where it comes from pip's index.
    wheels: tuple[IndexFile, ...] = ()


class CrossTools(Locked):
    """These x86-64 programs do the work of an ARM environment's own, in a build across."""

    micromamba: CondaPackage
    # It writes bytecode, which is the same on every processor.
    python: CondaPackage
    qemu: DebianPackage


class Dev(Locked):
    """This holds the parts of the toolchain that stay in the environment."""

    parts: tuple[DevPart, ...] = ()
    # More of CUDA's headers. They are no part of the toolchain, so that they recompile nothing.
    headers: tuple[CondaPackage, ...] = ()
    # Whether the recipe says `dev: true`, and so people build their own projects there.
    for_projects: bool = False


class AssetFile(Locked):
    """One file of an asset."""

    # Within the model, or else where the code looks for it.
    path: Annotated[str, AfterValidator(_require_plain_path)]
    size: Annotated[int, Field(ge=0)]
    sha256: Sha256


class Asset(Locked):
    """A set of weights or other files. The place of one on disk is only in the recipe."""

    kind: Literal["hf", "torch_hub", "url", "path"]
    name: Annotated[str, AfterValidator(_require_plain_path)]
    # A hash of the recipe's entry, and the versions in the environment that chose its files.
    asked: Sha256
    chosen_for: str = ""
    # Without credentials. A model on the hub has none.
    address: Annotated[str, StringConstraints(pattern=r"^(https?://\S+)?$")] = ""
    # None is the main branch.
    revision: Annotated[str, AfterValidator(_require_plain_path)] | None = None
    commit: Commit | None = None
    # As the recipe states it, and as the model's card does.
    license: str | None = None
    card_license: str | None = None
    files: Annotated[tuple[AssetFile, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _require_model_only_on_hub(self) -> Self:
        names_model = bool(self.commit and re.fullmatch(HUB_NAME, self.name))
        if names_model != (self.kind == "hf"):
            raise ValueError(
                "a model on the hub, and nothing else, has a model's name and a commit"
            )
        return self

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


class Lock(Locked):
    """This is everything that a build installs.

    `conda` is in the order of installation; the other lists are sorted by name.
    """

    format: Literal[1, 2, 3] = 3
    platform: Platform = Platform.X86_64
    # Hashes of the packages that the recipe asks for, of its settings for their builds, and of
    # each of the user's own catalog entries and bounds that affected the result.
    recipe: Sha256
    settings: Sha256 | None = None
    own_rows: dict[str, Sha256] = Field(default_factory=dict)
    # What each solver was asked, hashed. Locking again keeps a part whose question is the same.
    asked: dict[str, Sha256] = Field(default_factory=dict)
    python: Word
    glibc: Word
    torch: Torch
    micromamba: CondaPackage
    # PyPA's `installer`, in a release that runs on the environment's Python.
    installer: IndexFile
    # ISA-L, which unpacks the wheels' large files twice as fast as zlib.
    inflater: IndexFile | None = None
    conda: tuple[CondaPackage, ...]
    wheels: tuple[IndexFile, ...]
    sources: tuple[Source, ...]
    toolchain: Toolchain
    cross: CrossTools | None = None
    dev: Dev = Dev()
    assets: tuple[Asset, ...] = ()
    # The `asked` of each asset that is not pinned, because its server could not be reached.
    unreached_assets: tuple[Sha256, ...] = ()
    debian_suite: Word
    # When the suite was published, as Debian's snapshot archive writes times.
    debian_time: Word
    base: tuple[DebianPackage, ...]
    # What `apt:` adds to the base.
    apt: tuple[DebianPackage, ...]
    # The user's own image, in place of `base`.
    base_image: str | None = None
    # Each declared package and the modules that prove it. None given: read its metadata.
    imports: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    # Those of the modules that cannot be imported without a GPU.
    gpu_modules: tuple[str, ...] = ()
    # What the libraries need set while they run. The recipe's `env` goes over it.
    variables: dict[Variable, str] = Field(default_factory=dict)
    # The packages that must hold device code.
    device_code: tuple[str, ...] = ()
    # The compute capabilities that each of conda-forge's ready-made libraries has machine code
    # for. A recipe that gains another GPU is locked again, and may then compile the library.
    machine_code: dict[str, tuple[int, ...]] = Field(default_factory=dict)
    # The text of each library's check, by the module that it tests.
    checks: dict[Module, str] = Field(default_factory=dict)

    @property
    def builder(self) -> Platform:
        """Return the kind of machine that its toolchain runs on."""
        return Platform.X86_64 if self.cross else self.platform

    @property
    def wheel_tools(self) -> tuple[IndexFile, ...]:
        """Return the packages that a bundle installs its wheels with."""
        return (self.installer, self.inflater) if self.inflater else (self.installer,)
