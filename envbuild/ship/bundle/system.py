"""Choose the Debian packages that travel with a bundle, for their libraries and their programs."""

import re
from collections.abc import Iterator
from pathlib import Path

from debian.debfile import DebFile

from envbuild.build.install.debian import members
from envbuild.build.install.environment import Environment
from envbuild.lock.model import DebianPackage
from envbuild.ship.bundle.manifest import SystemPackage

# The target's loader works only with its own glibc. Debian's is for Debian's programs alone.
GLIBC = "libc6"
_PROGRAM = re.compile(r"(usr/)?s?bin/[^/]+")


def system_packages(environment: Environment) -> Iterator[tuple[DebianPackage, SystemPackage]]:
    """Yield the libraries of `apt:`, and the base's, which they may need on another system."""
    lock = environment.lock
    base = [package for package in lock.base if package.sha256 in environment.paths]
    for package in (*lock.apt, *base) if lock.apt else ():
        if package.name != GLIBC and (libraries := _libraries(environment.path(package))):
            file = f"system/{package.file}"
            yield package, SystemPackage(file=file, libraries=libraries, asked=package in lock.apt)


def apt_programs(environment: Environment) -> list[str]:
    """Return the paths of the programs that `apt:` adds to the image, such as usr/bin/git."""
    programs: list[str] = []
    for package in environment.lock.apt:
        deb = environment.path(package)
        # The list of hashes saves unpacking most packages, but it leaves out symbolic links.
        listed = (line.partition("  ")[2] for line in _control(deb, "md5sums").splitlines())
        if any(map(_PROGRAM.fullmatch, listed)):
            names = (member.name.removeprefix("./") for member, _ in members(deb))
            programs += filter(_PROGRAM.fullmatch, names)
    return sorted(programs)


def packages_for_programs(environment: Environment) -> list[DebianPackage]:
    """Return what those programs may read: all of `apt:`, and the base's libraries."""
    base = [package for package in environment.lock.base if _libraries(environment.path(package))]
    return [*environment.lock.apt, *base]


def _control(deb: Path, name: str) -> str:
    with deb.open("rb") as file:
        control = DebFile(fileobj=file).control
        content = control.get_content(name) if control.has_file(name) else None
    return (content or b"").decode(errors="replace")


def _libraries(deb: Path) -> tuple[tuple[str, str], ...]:
    rows = (line.split() for line in _control(deb, "shlibs").splitlines())
    return tuple(
        (f"{row[0]}.so.{row[1]}", f"{row[0]}-{row[1]}.so")
        for row in rows
        if len(row) > 1 and not row[0].startswith("#") and not row[0].endswith(":")
    )
