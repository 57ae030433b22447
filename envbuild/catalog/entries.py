"""What packages do not say of themselves: where they are, what they need, how they build."""

from pathlib import Path
from typing import Annotated, Literal, Self

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pydantic import AfterValidator, Field, PrivateAttr, StringConstraints, model_validator

from envbuild.compat.versions import EVERY, Dotted, VersionRanges, overlap, within
from envbuild.core.files import key_of
from envbuild.core.tables import Row
from envbuild.core.text import read
from envbuild.lock.model import Patch

Name = Annotated[str, AfterValidator(canonicalize_name)]
Device = Annotated[str, StringConstraints(pattern=r"^(cpu|cuda[0-9]*)$")]
RunTimePart = Literal["c", "c++", "cuda-headers", "nvcc"]
Required = Annotated[str, AfterValidator(lambda text: str(Requirement(text)))]


_PATCHES = (".patch", ".diff")


def _devices(cuda: str | None) -> tuple[str, ...]:
    return ("cuda", f"cuda{cuda.partition('.')[0]}") if cuda else ("cpu",)


class Release(Row):
    version: Dotted
    rev: str | None = None
    commit: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}$")] | None = None
    # It cannot build outside `torch` and `nvcc`; outside `tested` nobody is known to have tried.
    torch: VersionRanges = EVERY
    nvcc: VersionRanges = EVERY
    tested: VersionRanges = EVERY
    requires: tuple[Required, ...] = ()
    # Those of the entry's patches that this release takes. Not given: all.
    patches: tuple[str, ...] | None = None


class LaterGlibc(Row):
    """From this version on, which exists for these Pythons, the package needs a newer glibc."""

    version: Dotted
    glibc: Dotted
    python: VersionRanges = EVERY


class KnownPackage(Row):
    section = "packages"
    name: Name
    aliases: tuple[Name, ...] = ()
    modules: tuple[str, ...] = ()
    # In a CUDA environment it must hold device code.
    cuda: bool = False
    # "index": a wheel from pip's index. "torch": made for one torch build, and found beside it.
    kind: Literal["index", "torch", "shipped", "git", "sdist"] = "index"
    # The repository, or the folder in extensions/.
    address: str = ""
    archive: str | None = None
    # Parts of addresses that people still link to, though the files are gone.
    gone: tuple[str, ...] = ()
    # Newest first.
    releases: tuple[Release, ...] = ()
    requires: tuple[Required, ...] = ()
    # Added when the torch build offers them.
    optional: tuple[Name, ...] = ()
    build_requires: tuple[Required, ...] = ()
    apt: tuple[str, ...] = ()
    glibc: Dotted | None = None
    later_glibc: tuple[LaterGlibc, ...] = ()
    # Build variables under "cpu", "cuda" or one major version, such as "cuda13".
    env: dict[Device, dict[str, str]] = Field(default_factory=dict)
    # conda packages to put beside the compilers, under the same keys.
    toolchain: dict[Device, tuple[str, ...]] = Field(default_factory=dict)
    # The parts of a toolchain that it calls while it runs, which the environment then holds.
    compiles_at_run_time: tuple[RunTimePart, ...] = ()
    # A row of a user's table has none.
    _folder: Path | None = PrivateAttr(None)

    @property
    def from_source(self) -> bool:
        return self.kind in ("shipped", "git", "sdist")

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

    def toolchain_packages(self, cuda: str | None) -> list[str]:
        return [spec for device in _devices(cuda) for spec in self.toolchain.get(device, ())]

    def in_folder(self, folder: Path) -> Self:
        entry = self.model_copy()
        entry._folder = folder
        return entry

    def patches(self, release: Release | None = None) -> tuple[Patch, ...]:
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
        return key_of(self.model_dump(mode="json", exclude_defaults=True), patches, self.check())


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
