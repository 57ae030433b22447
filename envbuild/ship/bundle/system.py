"""Choose the Debian packages that travel with a bundle, for their libraries and their programs."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from debian.debfile import DebControl, DebFile

from envbuild.build.install.debian import members
from envbuild.build.install.environment import Environment
from envbuild.lock.model import DebianPackage
from envbuild.ship.bundle.manifest import SystemPackage

# The target's loader works only with its own glibc. Debian's is for Debian's programs alone.
GLIBC = "libc6"
_PROGRAM = re.compile(r"(usr/)?s?bin/[^/]+")


class _DebControl(NamedTuple):
    """What the control archive of a .deb says about the package's files."""

    # For each shared library, the two file names that its line in `shlibs` may stand for.
    libraries: tuple[tuple[str, str], ...]
    has_programs: bool


def system_packages(environment: Environment) -> Iterator[tuple[DebianPackage, SystemPackage]]:
    """Yield the libraries of `apt:`, and the base's, which they may need on another system."""
    lock = environment.lock
    if not lock.apt:
        return
    downloaded_base = [package for package in lock.base if package.sha256 in environment.paths]
    for package in (*lock.apt, *downloaded_base):
        if package.name == GLIBC:
            continue
        libraries = _read_control(environment.path(package)).libraries
        if libraries:
            file = f"system/{package.file}"
            yield package, SystemPackage(file=file, libraries=libraries, asked=package in lock.apt)


def apt_programs(environment: Environment) -> list[str]:
    """Return the paths of the programs that `apt:` adds to the image, such as usr/bin/git."""
    programs: list[str] = []
    for package in environment.lock.apt:
        programs += _programs_in(environment.path(package))
    return sorted(programs)


def packages_for_programs(environment: Environment) -> list[DebianPackage]:
    """Return what those programs may read: all of `apt:`, and the base's libraries."""
    packages = list(environment.lock.apt)
    for package in environment.lock.base:
        if _read_control(environment.path(package)).libraries:
            packages.append(package)
    return packages


# A download's path holds its hash, so the answers for a path never change.
@cache
def _programs_in(deb: Path) -> tuple[str, ...]:
    """List a package's programs.

    `md5sums` saves unpacking most packages. It is not the answer, since it omits symbolic links.
    """
    if not _read_control(deb).has_programs:
        return ()
    names = [member.name.removeprefix("./") for member, _ in members(deb)]
    return tuple(name for name in names if _PROGRAM.fullmatch(name))


@cache
def _read_control(deb: Path) -> _DebControl:
    """Read a package's libraries from `shlibs`, and whether `md5sums` lists a program."""
    with deb.open("rb") as file:
        control = DebFile(fileobj=file).control
        shlibs_lines = _lines_of(control, "shlibs")
        md5sums_lines = _lines_of(control, "md5sums")
    libraries = []
    for line in shlibs_lines:
        words = line.split()
        # A line is "NAME VERSION ...". Skip comments, and lines for a package type, as in "udeb:".
        if len(words) > 1 and not words[0].startswith("#") and not words[0].endswith(":"):
            name, version = words[:2]
            libraries.append((f"{name}.so.{version}", f"{name}-{version}.so"))
    paths = [line.partition("  ")[2] for line in md5sums_lines]
    return _DebControl(tuple(libraries), any(_PROGRAM.fullmatch(path) for path in paths))


def _lines_of(control: DebControl, name: str) -> list[str]:
    if not control.has_file(name):
        return []
    return (control.get_content(name) or b"").decode(errors="replace").splitlines()
