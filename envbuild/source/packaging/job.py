"""A source package with its files at hand."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.files import sha256_of
from envbuild.lock.model import Source
from envbuild.source.packaging.listing import SourceListing, list_files
from envbuild.source.packaging.metadata import can_stay_editable

# A patch's header for any Python file but setup.py.
_PATCHES_PYTHON = re.compile(r"(?m)^\+\+\+ \S+(?<![/ ]setup)\.py\b")


@dataclass(frozen=True)
class Job:
    """One source package of a lock, with the files from which its wheel is built."""

    source: Source
    # A folder, an archive or a wheel.
    origin: Path
    project: Path | None = None
    # The real values of the variables that the lock masks.
    secrets: Mapping[str, str] = field(default_factory=dict)
    # The package's line in the recipe.
    where: Location | None = None
    # Each secret among the variables and arguments, with the name that it has there.
    secret_values: Mapping[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """Return the package's name."""
        return self.source.name

    @property
    def env(self) -> dict[str, str]:
        """Return the variables of the build, with the real values of its secrets."""
        return {**self.source.env, **self.secrets}

    @property
    def is_wheel(self) -> bool:
        """Return whether the package is built already."""
        return self.origin.suffix == ".whl"

    @cached_property
    def editable(self) -> bool:
        """Return whether the package's Python runs from the checkout, and stays out of the wheel.

        It does not, whatever the recipe asks for, if the build must change that Python or read it.
        """
        if not self.source.editable or self.is_wheel:
            return False
        if any(_PATCHES_PYTHON.search(patch.text) for patch in self.source.patches):
            return False
        top = self.origin / (self.source.subdir or "")
        return not self.origin.is_dir() or can_stay_editable(top)

    @cached_property
    def listing(self) -> SourceListing:
        """List the files that the build gets. `origin` must be a folder."""
        # envbuild's own sources may lie in the project too, in a virtual environment.
        project = self.project if self.source.kind == "path" else None
        return list_files(self.origin, self.source.subdir, project, editable=self.editable)

    @cached_property
    def digest(self) -> str:
        """Hash the source. The hash changes whenever the files that `stage` copies do."""
        return self.listing.digest() if self.origin.is_dir() else sha256_of(self.origin)

    def stage(self, target: Path) -> Path:
        """Copy the files into the new folder `target`, and return the package's folder in it."""
        if self.origin.is_dir():
            before = self.digest
            self.listing.copy(target)
            if self.listing.digest() != before:  # the wheel would be cached under the old hash
                raise EnvbuildError(f"{self.name} was edited while it was copied", "Run again.")
            return target / self.listing.folder
        # A build with nothing to do never needs the decompressors.
        from envbuild.source.packaging.archives import unpack_source

        unpack_source(self.origin, target)
        return target / (self.source.subdir or "")


class BrokenSource(EnvbuildError):
    """This says that a package's build failed, and would fail again."""

    def __init__(self, cause: str, fix: str, job: Job) -> None:
        super().__init__(cause, fix, job.where)
        self.name = job.name
