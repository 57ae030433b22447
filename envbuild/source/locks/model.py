"""What a lock or an environment pins, in one shape for all tools."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote

from envbuild.core.document import Text
from envbuild.core.errors import Location

_CONDA_FILE = re.compile(r"(.+)-([^-]+)-([^-]+?)(\.conda|\.tar\.bz2)")
_PYTHON_OF_WHEEL = re.compile(r"-cp3(\d+)-cp3\w+-[^-]*linux[^-]*x86_64[^-]*\.whl")


class CondaPin(NamedTuple):
    """One conda package of a lock."""

    name: str
    version: str
    build: str
    where: Location
    # conda's specs of what it depends on, or None if the lock does not say.
    depends: tuple[str, ...] | None = None


class HandBuilt(NamedTuple):
    """A package that was installed from a folder or a file on its user's machine."""

    name: str
    version: str
    # That folder or file, or "" if the environment has no record of it.
    source: str
    where: Location


@dataclass
class Pins:
    """These are the packages of a lock for Linux on x86-64, without those for development."""

    # A specifier, and a version.
    python: Text | None = None
    cuda: Text | None = None
    # Each as a line of a requirements file.
    requirements: list[Text] = field(default_factory=list)
    # The addresses of the indexes that those come from.
    indexes: list[Text] = field(default_factory=list)
    # For each compiled package among them, the Pythons that it has wheels for.
    wheel_pythons: list[set[str]] = field(default_factory=list)
    conda: list[CondaPin] = field(default_factory=list)
    # Only an installed environment has the rest. These are the Python packages that conda put
    # there, under pip's names, and the files or folders whose packages cannot be told.
    from_conda: list[Text] = field(default_factory=list)
    hand_built: list[HandBuilt] = field(default_factory=list)
    unexplained: list[Location] = field(default_factory=list)
    # The package of each top module.
    modules: dict[str, Text] = field(default_factory=dict)

    def note_wheels(self, files: list[str]) -> None:
        """Remember which Pythons one package's files serve, if they are bound to any."""
        pythons = {f"3.{minor}" for minor in _PYTHON_OF_WHEEL.findall(" ".join(files))}
        if pythons:
            self.wheel_pythons.append(pythons)

    def requested_conda(self) -> set[str]:
        """Return the conda packages that no other depends on, so that someone asked for them."""
        needed: set[str] = set()
        for pin in self.conda:
            needed.update(re.split(r"[ <>=!~\[]", spec)[0] for spec in pin.depends or ())
        return {pin.name for pin in self.conda if pin.depends is not None} - needed


def conda_pin_at(url: str, where: Location) -> CondaPin | None:
    """Read a conda package from its address, or return None if that names none."""
    file = _CONDA_FILE.fullmatch(unquote(url.partition("#")[0].rpartition("/")[2]))
    return CondaPin(file[1], file[2], file[3], where) if file else None


def git_requirement(name: str, url: str, commit: str, subdirectory: str = "") -> str:
    """Write a package in a git repository as pip does."""
    address = f"git+{url.removeprefix('git+')}"
    if commit:
        address += f"@{commit}"
    return f"{name} @ {address}" + (f"#subdirectory={subdirectory}" if subdirectory else "")


def location_of(fragment: str, content: str, file: str) -> Location:
    """Return the first line that holds this text, or else the file as a whole."""
    position = content.find(fragment)
    return Location(file, content.count("\n", 0, position) + 1 if position >= 0 else None)
