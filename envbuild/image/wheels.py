"""Install wheels in a staging folder, with their scripts set for another prefix."""

import warnings
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

from installer import install
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.sources import WheelFile

from envbuild.core.errors import EnvbuildError, Location

warnings.filterwarnings("ignore", "Skip installing", RuntimeWarning)  # stray .pyc files in wheels


def site_packages(python: str) -> str:
    return "lib/python{}.{}/site-packages".format(*python.split("."))


def install_wheels(wheels: Iterable[Path], stage: Path, prefix: str, python: str) -> None:
    interpreter = "python{}.{}".format(*python.split("."))
    libraries = str(stage / site_packages(python))
    for wheel in wheels:
        try:
            with WheelFile.open(wheel) as source:
                scheme = {
                    "purelib": libraries,
                    "platlib": libraries,
                    "scripts": str(stage / "bin"),
                    "headers": str(stage / "include" / interpreter / source.distribution),
                    "data": str(stage),
                }
                destination = SchemeDictionaryDestination(
                    scheme, f"{prefix}/bin/{interpreter}", "posix", overwrite_existing=True
                )
                install(source, destination, {"INSTALLER": b"envbuild\n"})
        except (InstallerError, ValueError, KeyError, zipfile.BadZipFile, zlib.error) as error:
            fix = "Check the cache with `envbuild cache verify`, or choose another version."
            raise EnvbuildError(
                f"it cannot be installed: {error}", fix, Location(wheel.name)
            ) from None
