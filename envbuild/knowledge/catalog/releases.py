"""The forms in which a library comes: sources to compile, and ready-made wheels."""

from typing import Annotated, Literal

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from pydantic import AfterValidator, StringConstraints

from envbuild.core.tables import Row
from envbuild.knowledge.compat.versions import EVERY, Dotted, VersionRanges, within

Name = Annotated[str, AfterValidator(canonicalize_name)]
Required = Annotated[str, AfterValidator(lambda text: str(Requirement(text)))]
Specifier = Annotated[str, AfterValidator(lambda text: str(SpecifierSet(text)))]
Version = Annotated[str, StringConstraints(pattern=r"^\d{1,9}(\.\d{1,9})*((a|b|rc|\.post)\d+)?$")]


class Form(Row):
    """A release or a wheel of a library cannot work outside these ranges."""

    torch: VersionRanges = EVERY
    python: VersionRanges = EVERY
    # The CUDA of torch's build. By default it fits any build, even that for the CPU.
    cuda: Literal["cpu"] | VersionRanges | None = None
    # Compute capabilities, such as 80-.
    sm: VersionRanges = EVERY
    # The torch versions with which somebody is known to have tried it.
    tested: VersionRanges = EVERY
    requires: tuple[Required, ...] = ()

    def fits(self, torch: str, cuda: str | None, python: str) -> bool:
        """Return whether it works with this build of torch. `cuda` is None for the CPU."""
        if cuda is None:
            fits_device = self.cuda in (None, "cpu")
        else:
            fits_device = self.cuda != "cpu" and within(cuda, self.cuda or EVERY)
        return fits_device and within(torch, self.torch) and within(python, self.python)

    def runs_on(self, sm: int) -> bool:
        """Return whether it supports a GPU of this compute capability."""
        return within(str(sm), self.sm)


class CatalogRelease(Form):
    """A release whose source envbuild compiles."""

    version: Version
    # With a `rev` it comes from the entry's repository, even if the others are sdists.
    rev: str | None = None
    commit: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}$")] | None = None
    nvcc: VersionRanges = EVERY
    # Pins of these other versions are built as this one is.
    covers: Specifier | None = None
    # Those of the entry's patches that this release takes. By default it takes all.
    patches: tuple[str, ...] | None = None

    def as_version(self, version: str) -> "CatalogRelease":
        """Return a release of another version that is built in the same way."""
        rev = self.rev and self.rev.replace(self.version, version)
        return self.model_copy(update={"version": version, "rev": rev, "commit": None})


class Variant(Form):
    """These are ready-made wheels on pip's index."""

    # Their name there, if it is not the entry's.
    pip: Name | None = None
    versions: Specifier = ""
    glibc: Dotted | None = None

    @property
    def follows_torch(self) -> bool:
        """Return whether it fits only some builds of torch."""
        return (self.torch, self.python, self.cuda, self.sm) != (EVERY, EVERY, None, EVERY)
