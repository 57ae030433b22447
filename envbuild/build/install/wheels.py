"""Install wheels in a staging folder, with their scripts set for another prefix."""

import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from installer.exceptions import InstallerError
from installer.records import InvalidRecordEntry
from isal import isal_zlib

from envbuild.build.install.inside.unpacking import Packed, install_wheel
from envbuild.core.errors import EnvbuildError, Location

warnings.filterwarnings("ignore", "Skip installing", RuntimeWarning)  # stray .pyc files in wheels

_FAULTS = (InstallerError, InvalidRecordEntry, ValueError, KeyError, zipfile.BadZipFile, zlib.error)


def site_packages(python: str) -> str:
    """Return the path of site-packages in an environment with this version of Python."""
    return "lib/python{}.{}/site-packages".format(*python.split("."))


@contextmanager
def _explaining_damage(wheel: Path) -> Iterator[None]:
    """Turn the errors of a damaged wheel into one that names it."""
    try:
        yield
    except _FAULTS as error:
        fix = "Check the cache with `envbuild cache verify`, or choose another version."
        raise EnvbuildError(f"it cannot be installed: {error}", fix, Location(wheel.name)) from None


def stage_wheels(
    wheels: Iterable[Path], stage: Path, prefix: str, python: str
) -> dict[str, Packed]:
    """Install wheels but leave their large files empty, and return those files by path."""
    interpreter = "{}/bin/python{}.{}".format(prefix, *python.split("."))
    empty: dict[str, Packed] = {}
    for wheel in wheels:
        with _explaining_damage(wheel):
            install_wheel(wheel, stage, interpreter, empty, overwrite_existing=True)
    return empty


def fill_from_wheel(packed: Packed, target: Path) -> None:
    """Write the content of a large file that `stage_wheels` has left empty."""
    with _explaining_damage(packed.wheel), target.open("wb") as file:
        file.writelines(packed.blocks(isal_zlib))


def install_wheels(wheels: Iterable[Path], stage: Path, prefix: str, python: str) -> None:
    """Install wheels whole under `stage`, with scripts that will run at `prefix`."""
    for path, packed in stage_wheels(wheels, stage, prefix, python).items():
        fill_from_wheel(packed, stage / path)
