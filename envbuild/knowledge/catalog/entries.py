"""What packages do not say of themselves: where they are, what they need, how they build."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, StringConstraints, model_validator

from envbuild.core.files import key_of
from envbuild.core.tables import Row
from envbuild.core.text import read
from envbuild.knowledge.catalog.releases import CatalogRelease, Name, Required, Variant
from envbuild.knowledge.compat.versions import EVERY, Dotted, VersionRanges, overlap, within
from envbuild.lock.model import Patch, Variable

Device = Annotated[str, StringConstraints(pattern=r"^(any|cpu|cuda[0-9]*)$")]
RunTimePart = Literal["c", "c++", "cuda-headers", "nvcc"]
Proof = Literal["checked", "imported", "partly-compiled", "locked", "stand-in", "untested"]

_PATCHES = (".patch", ".diff")
# Keys that only inform people or `init`. Editing them must not make a lock stale.
_NOT_IN_LOCKS = {
    "proof",
    "proven_with",
    "imported_by",
    "asserted_by",
    "never_from_git",
    "originals",
}


def _devices(cuda: str | None) -> tuple[str, ...]:
    return ("any", "cuda", f"cuda{cuda.partition('.')[0]}") if cuda else ("any", "cpu")


class LaterGlibc(Row):
    """From this version on, which exists for these Pythons, the package needs a newer glibc."""

    version: Dotted
    glibc: Dotted
    python: VersionRanges = EVERY


class KnownPackage(Row):
    section = "packages"
    name: Name
    aliases: tuple[Name, ...] = ()
    # Unlike an alias, these stay in a recipe as written, and so in the hash that its lock holds.
    other_names: tuple[Name, ...] = ()
    # Builds on pip's index that no variant picks. A recipe that names one gets just that.
    other_builds: tuple[Name, ...] = ()
    modules: tuple[str, ...] = ()
    # Those of them that cannot be imported without a GPU.
    gpu_modules: tuple[str, ...] = ()
    # Top modules of other packages that import this one without requiring it.
    imported_by: tuple[str, ...] = ()
    # Packages that refuse, on import, all but a narrow range of this one's versions.
    asserted_by: tuple[Name, ...] = ()
    # Its old commits cannot be built for another torch, so `init` takes a release instead.
    never_from_git: bool = False
    # The repositories, as HOST/OWNER/NAME, whose package envbuild's own copy replaces.
    originals: tuple[str, ...] = ()
    # In a CUDA environment it must hold device code.
    cuda: bool = False
    # "index": a wheel from pip's index. "torch": made for one torch build, and found beside it.
    # "paper": each paper has its own copy, so only the recipe can say where it is.
    kind: Literal["index", "torch", "shipped", "git", "sdist", "paper"] = "index"
    # Whether conda-forge builds this same library. Beside its torch, locking then asks for one.
    conda_forge: bool = False
    # What pip's index holds under this name in the library's place.
    namesake: str | None = None
    # The repository, or the folder in extensions/.
    address: str = ""
    subdir: str | None = None
    archive: str | None = None
    # Parts of addresses that people still link to, though the files are gone.
    gone: tuple[str, ...] = ()
    # Newest first.
    releases: tuple[CatalogRelease, ...] = ()
    # The first that fits is taken.
    variants: tuple[Variant, ...] = ()
    # Libraries that do its job where it cannot.
    instead: tuple[Name, ...] = ()
    requires: tuple[Required, ...] = ()
    # Whether locking also reads the source's own list, which means fetching the source.
    reads_requirements: bool = False
    # In place of what the library itself asks of these packages.
    overrides: tuple[Required, ...] = ()
    # Added when the torch build offers them.
    optional: tuple[Name, ...] = ()
    build_requires: tuple[Required, ...] = ()
    apt: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    # Variables of the environment itself.
    run_env: dict[Variable, str] = Field(default_factory=dict)
    glibc: Dotted | None = None
    later_glibc: tuple[LaterGlibc, ...] = ()
    # Build variables under "any", "cpu", "cuda" or one major version, such as "cuda13".
    env: dict[Device, dict[Variable, str]] = Field(default_factory=dict)
    # For setup.py or the build backend, under the same keys.
    arguments: dict[Device, tuple[str, ...]] = Field(default_factory=dict)
    # conda packages to put beside the compilers, under the same keys.
    toolchain: dict[Device, tuple[str, ...]] = Field(default_factory=dict)
    # Likewise, but the compilers also search their headers and libraries.
    headers: tuple[str, ...] = ()
    port: bool = False
    # Gigabytes that one compiler may take.
    job_memory: int | None = Field(None, gt=0)
    # The parts of a toolchain that it calls while it runs, which the environment then holds.
    compiles_at_run_time: tuple[RunTimePart, ...] = ()
    # How far it is tested, and with which torch.
    proof: Proof = "untested"
    proven_with: tuple[Dotted, ...] = ()
    # A row of a user's table has none.
    _folder: Path | None = PrivateAttr(None)

    @property
    def from_source(self) -> bool:
        return self.kind in ("shipped", "git", "sdist")

    @property
    def follows_torch(self) -> bool:
        """Whether the torch build decides which release or wheel it gets."""
        tied = self.from_source or self.kind == "torch"
        return tied or any(variant.follows_torch for variant in self.variants)

    @property
    def builds(self) -> tuple[str, ...]:
        """Its other names on pip's index. They hold the same modules, so only one may be there."""
        named = (variant.pip for variant in self.variants if variant.pip)
        return tuple(name for name in (*named, *self.other_builds) if name != self.name)

    @model_validator(mode="after")
    def _can_be_found(self) -> Self:
        if self.from_source and not (self.releases and (self.address or self.kind == "sdist")):
            raise ValueError("a package built from source needs releases, and an address for git")
        return self

    def is_gone(self, address: str) -> bool:
        return any(part.lower() in address.lower() for part in self.gone)

    def glibcs(self, specifier: str, python: str) -> list[str]:
        """Those that the releases need which this specifier and Python allow."""
        later = (one for one in self.later_glibc if within(python, one.python))
        allowed = [one.glibc for one in later if overlap(specifier, f">={one.version}")]
        return [*filter(None, [self.glibc]), *allowed]

    def build_variables(self, cuda: str | None) -> dict[str, str]:
        chosen = (self.env.get(device, {}) for device in _devices(cuda))
        return {name: value for variables in chosen for name, value in variables.items()}

    def build_arguments(self, cuda: str | None) -> tuple[str, ...]:
        return tuple(word for device in _devices(cuda) for word in self.arguments.get(device, ()))

    def toolchain_packages(self, cuda: str | None) -> list[str]:
        return [spec for device in _devices(cuda) for spec in self.toolchain.get(device, ())]

    def in_folder(self, folder: Path) -> Self:
        entry = self.model_copy()
        entry._folder = folder
        return entry

    def patches(self, release: CatalogRelease | None = None) -> tuple[Patch, ...]:
        """In the order of their names, unless the release lists its own."""
        if self._folder is None:
            return ()
        folder = self._folder / "patches"
        names = release.patches if release else None
        every = sorted(path.name for path in folder.glob("[!.]*") if path.suffix in _PATCHES)
        return tuple(
            Patch.of(f"{self._folder.name}/patches/{name}", (folder / name).read_bytes())
            for name in (every if names is None else names)
        )

    def check(self) -> str | None:
        """The text of its check.py."""
        file = self._folder and self._folder / "check.py"
        return read(file).text if file and file.is_file() else None

    def fingerprint(self) -> str:
        patches = [patch.text for patch in self.patches()]
        said = self.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_IN_LOCKS)
        return key_of(said, patches, self.check())


class Bound(Row):
    """A limit that a package needs and does not declare."""

    section = "bounds"
    bound: Required
    why: str
    torch: VersionRanges = EVERY
    # It holds only beside this package, and with `fixed_in` only beside a version older than that.
    package: Name | None = None
    fixed_in: Dotted | None = None

    def fingerprint(self) -> str:
        return key_of(self.model_dump(mode="json", exclude_defaults=True, exclude={"why"}))
