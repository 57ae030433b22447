"""Read a wheel's name, version and requirements."""

import zipfile
from dataclasses import dataclass
from email.parser import BytesParser
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from envbuild.core.errors import InputError, Location


@dataclass(frozen=True)
class Metadata:
    name: str
    version: str
    requires: tuple[str, ...]


def read_metadata(wheel: Path) -> Metadata:
    try:
        name, version, _, _ = parse_wheel_filename(wheel.name)
        with zipfile.ZipFile(wheel) as archive:
            listed = (path for path in archive.namelist() if path.count("/") == 1)
            path = next(path for path in listed if path.endswith(".dist-info/METADATA"))
            fields = BytesParser().parsebytes(archive.read(path), headersonly=True)
    except (InvalidWheelFilename, zipfile.BadZipFile, StopIteration) as error:
        cause = f"it is not a wheel: {str(error) or 'it has no METADATA'}"
        fix = "Give the whole file, under the name that its build gave it."
        raise InputError(cause, fix, Location(str(wheel))) from None
    return Metadata(name, str(version), tuple(map(str, fields.get_all("Requires-Dist", []))))
