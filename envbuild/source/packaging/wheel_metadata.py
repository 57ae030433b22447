"""Read a wheel's name, version and requirements."""

import zipfile
from dataclasses import dataclass
from email.parser import BytesParser
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from envbuild.core.errors import InputError, Location


@dataclass(frozen=True)
class Metadata:
    """What a built wheel says of itself. The name is normalised."""

    name: str
    version: str
    requires: tuple[str, ...]


def read_metadata(wheel: Path) -> Metadata:
    """Read a wheel's METADATA. Raise InputError if the file is no wheel."""
    try:
        name, version, _, _ = parse_wheel_filename(wheel.name)
        with zipfile.ZipFile(wheel) as archive:
            fields = BytesParser().parsebytes(_metadata_file(archive), headersonly=True)
    except (InvalidWheelFilename, zipfile.BadZipFile) as error:
        cause = f"it is not a wheel: {error}"
        fix = "Give the whole file, under the name that its build gave it."
        raise InputError(cause, fix, Location(str(wheel))) from None
    return Metadata(name, str(version), tuple(map(str, fields.get_all("Requires-Dist", []))))


def _metadata_file(archive: zipfile.ZipFile) -> bytes:
    for name in archive.namelist():
        # A deeper one belongs to a vendored package.
        if name.endswith(".dist-info/METADATA") and name.count("/") == 1:
            return archive.read(name)
    raise zipfile.BadZipFile("it has no METADATA")
