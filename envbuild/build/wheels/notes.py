"""Keep what a build showed inside its wheel, so that a build that reuses the wheel sees it too."""

import glob
import os
import zipfile
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from envbuild.build.wheels.repack import Members, WheelMember
from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.events import report_finding
from envbuild.core.report import Finding, Record
from envbuild.source.checkout import Checkout
from envbuild.source.packaging.job import Job

_FILE = "envbuild.json"


class Notes(Record):
    """A wheel's envbuild.json.

    Its paths are those that the package's own setup code used, and count from the source's root.
    """

    format: int = 1
    # What porting changed, and what it left to a person.
    findings: tuple[Finding, ...] = ()
    # Paths that were looked for and not found.
    missed: tuple[str, ...] = ()
    # Files that were opened for reading.
    read: tuple[str, ...] = ()
    # Patterns that were given to `glob`.
    patterns: tuple[str, ...] = ()
    # Whether a compiler was told to use all that the builder's own processor offers.
    native: bool = False


def with_notes(members: Members, notes: Notes) -> Members:
    """Add the notes to a wheel's metadata, unless they are empty."""
    if notes == Notes():
        return members
    metadata = min(name for name in members if name.endswith(".dist-info/METADATA"))
    text = notes.model_dump_json(exclude_none=True)
    return members | {metadata.removesuffix("METADATA") + _FILE: WheelMember(text.encode())}


def _read_notes(wheel: Path) -> Notes:
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            if name.endswith(f".dist-info/{_FILE}") and name.count("/") == 1:
                try:
                    return Notes.model_validate_json(archive.read(name))
                except ValidationError:
                    fix = "Build the wheel again."
                    raise InputError(f"{name} is damaged", fix, Location(str(wheel))) from None
    return Notes()


def is_for_one_processor(wheel: Path) -> bool:
    """Return whether a wheel was compiled with -march=native, which its key does not show."""
    return _read_notes(wheel).native


def _left_out(job: Job, notes: Notes) -> list[str]:
    """Return the user's files that the build asked for and did not get."""
    listing = job.listing
    # The build itself may have removed a path that it did get.
    given = {*listing.files, *listing.stubs, *listing.folders}
    for name in list(given):
        given.update(str(parent) for parent in PurePosixPath(name).parents)
    wanted = [name for name in {*notes.missed} - given if os.path.exists(listing.root / name)]
    wanted += [name for name in notes.read if name in listing.stubs]
    # A copied package lacks only what is meant to stay out of a pattern's matches.
    if job.editable:
        for pattern in notes.patterns:
            for name in glob.iglob(pattern, root_dir=listing.root, recursive=True):
                if not name.endswith(".py") and os.path.isfile(listing.root / name):
                    wanted.append(name)
    staged = {os.path.realpath(path) for path in listing.files.values()}
    unstaged = [name for name in wanted if os.path.realpath(listing.root / name) not in staged]
    checkout = Checkout(listing.root)
    return sorted(name for name in unstaged if not checkout.is_build_output(name))


def review_wheel(job: Job, wheel: Path) -> None:
    """Report a wheel's findings, and refuse it if a build in the user's folder would differ."""
    notes = _read_notes(wheel)
    for finding in notes.findings:
        report_finding(finding)
    if job.origin.is_dir() and (left_out := _left_out(job, notes)):
        cause = (
            f"the build of {job.name} looks for {left_out[0]}, which its copy of the files lacks"
        )
        fix = "Name that file in setup.py or MANIFEST.in, and the build gets it."
        if job.editable:
            fix += " With `editable: false` it gets the whole folder."
        raise EnvbuildError(cause, fix, job.where)
