"""The model of a catalog entry: what a package does not say of where it is and how it builds."""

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
    "no_arm",
}


def _device_keys(cuda: str | None) -> tuple[str, ...]:
    """Return the keys of `env`, `arguments` and `toolchain` that apply, the most general first."""
    return ("any", "cuda", f"cuda{cuda.partition('.')[0]}") if cuda else ("any", "cpu")


class LaterGlibc(Row):
    """From this version on, which exists for these Pythons, the package needs a newer glibc."""

    version: Dotted
    glibc: Dotted
    python: VersionRanges = EVERY


class KnownPackage(Row):
    """One library's entry: its package.yaml, and the files beside that."""

    section = "packages"
    name: Name
    # These are replaced by `name` before a recipe is hashed, and stored locks hold such hashes.
    # So an alias can be neither removed nor added: give a new name under `other_names`.
    aliases: tuple[Name, ...] = ()
    # Further names that a recipe may use. They stay in it as written.
    other_names: tuple[Name, ...] = ()
    # Builds on pip's index that no variant picks. A recipe that names one gets just that.
    other_builds: tuple[Name, ...] = ()
    modules: tuple[str, ...] = ()
    # Those of `modules` that cannot be imported without a GPU.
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
    # Why it cannot be had for ARM, if it cannot.
    no_arm: str = ""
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
    # The entry's folder. A row of a user's table has none.
    _folder: Path | None = PrivateAttr(None)

    @property
    def from_source(self) -> bool:
        """Return whether envbuild builds it from a source that the entry names."""
        return self.kind in ("shipped", "git", "sdist")

    @property
    def follows_torch(self) -> bool:
        """Return whether the torch build decides which release or wheel it gets."""
        if self.from_source or self.kind == "torch":
            return True
        return any(variant.follows_torch for variant in self.variants)

    @property
    def builds(self) -> tuple[str, ...]:
        """Return its other names on pip's index. They share modules, so only one may be there."""
        names = [variant.pip for variant in self.variants if variant.pip]
        return tuple(name for name in (*names, *self.other_builds) if name != self.name)

    @model_validator(mode="after")
    def _can_be_found(self) -> Self:
        if self.from_source and not (self.releases and (self.address or self.kind == "sdist")):
            raise ValueError("a package built from source needs releases, and an address for git")
        return self

    def is_gone(self, address: str) -> bool:
        """Return whether this address is one whose files no longer exist."""
        return any(part.lower() in address.lower() for part in self.gone)

    def glibcs(self, specifier: str, python: str) -> list[str]:
        """Return the glibc versions needed by the releases that this specifier and Python allow."""
        needed = [self.glibc] if self.glibc else []
        for later in self.later_glibc:
            if within(python, later.python) and overlap(specifier, f">={later.version}"):
                needed.append(later.glibc)
        return needed

    def build_variables(self, cuda: str | None) -> dict[str, str]:
        """Return the variables of its build for this CUDA, or for the CPU."""
        variables: dict[str, str] = {}
        for key in _device_keys(cuda):
            variables.update(self.env.get(key, {}))
        return variables

    def build_arguments(self, cuda: str | None) -> tuple[str, ...]:
        """Return the arguments of its build for this CUDA, or for the CPU."""
        arguments: list[str] = []
        for key in _device_keys(cuda):
            arguments += self.arguments.get(key, ())
        return tuple(arguments)

    def toolchain_packages(self, cuda: str | None) -> list[str]:
        """Return the conda packages that its build needs for this CUDA, or for the CPU."""
        packages: list[str] = []
        for key in _device_keys(cuda):
            packages += self.toolchain.get(key, ())
        return packages

    def in_folder(self, folder: Path) -> Self:
        """Return a copy that reads its patches and its check from this folder."""
        entry = self.model_copy()
        entry._folder = folder
        return entry

    def patches(self, release: CatalogRelease | None = None) -> tuple[Patch, ...]:
        """Return the patches that the release lists, or else all, in the order of their names."""
        if self._folder is None:
            return ()
        folder = self._folder / "patches"
        if release and release.patches is not None:
            names = list(release.patches)
        else:
            names = sorted(path.name for path in folder.glob("[!.]*") if path.suffix in _PATCHES)
        return tuple(
            Patch.of(f"{self._folder.name}/patches/{name}", (folder / name).read_bytes())
            for name in names
        )

    def check(self) -> str | None:
        """Return the text of its check.py, if it has one."""
        if self._folder is None or not (self._folder / "check.py").is_file():
            return None
        return read(self._folder / "check.py").text

    def fingerprint(self) -> str:
        """Hash all of it that can change a lock."""
        patches = [patch.text for patch in self.patches()]
        fields = self.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_IN_LOCKS)
        return key_of(fields, patches, self.check())


class Bound(Row):
    """A limit on a version, which a package needs and does not declare."""

    section = "bounds"
    bound: Required
    why: str
    torch: VersionRanges = EVERY
    # It holds only beside this package, and with `fixed_in` only beside a version older than that.
    package: Name | None = None
    fixed_in: Dotted | None = None

    def fingerprint(self) -> str:
        """Hash all of it that can change a lock."""
        return key_of(self.model_dump(mode="json", exclude_defaults=True, exclude={"why"}))
