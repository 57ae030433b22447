"""List a project's releases: when each came out, and whether it installs without a compiler."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename
from packaging.version import InvalidVersion, Version

from envbuild.core.platform import Platform
from envbuild.source.packaging.wheel_tags import best_wheel
from envbuild.store.indexes import ListedFile

_SDISTS = (".tar.gz", ".zip")


@dataclass(frozen=True)
class IndexRelease:
    """One version of a project on pip's index."""

    version: Version
    # The upload date of its first file, as 2023-09-08. Empty if the index does not say.
    day: str
    # It has a wheel for the target, or is an sdist of a project that has no binaries.
    is_ready: bool
    is_yanked: bool

    @property
    def is_offered(self) -> bool:
        """Return whether it needs no compiler and has not been yanked."""
        return self.is_ready and not self.is_yanked


def _version_in_name(file: ListedFile) -> str:
    if file.name.endswith(".whl"):
        return file.name.split("-")[1] if "-" in file.name else ""
    return file.name.removesuffix(".tar.gz").removesuffix(".zip").rpartition("-")[2]


@cache  # thousands of files share a few specifiers
def _supports_python(specifier: str, python: str) -> bool:
    try:
        return SpecifierSet(specifier).contains(f"{python}.99")
    except InvalidSpecifier:
        return True


def _fitting_wheel(
    files: Iterable[ListedFile], python: str, glibc: str, platform: Platform
) -> str | None:
    """Return the name of the best wheel for this Python and glibc, if there is one."""
    endings = ("-any.whl", f"{platform.machine}.whl")
    names = [
        file.name
        for file in files
        if file.name.endswith(endings) and _supports_python(file.python, python)
    ]
    try:
        return best_wheel(names, python, glibc, platform)
    except (InvalidWheelFilename, InvalidVersion):
        return None


def _by_version(files: Iterable[ListedFile]) -> dict[Version, list[ListedFile]]:
    """Group the wheels and sdists. Each spelling of a version is parsed only once, for speed."""
    by_spelling: dict[str, list[ListedFile]] = {}
    for file in files:
        if file.name.endswith((".whl", *_SDISTS)):
            by_spelling.setdefault(_version_in_name(file), []).append(file)
    by_version: dict[Version, list[ListedFile]] = {}
    for spelling, group in by_spelling.items():
        with suppress(InvalidVersion):
            by_version.setdefault(Version(spelling), []).extend(group)
    return by_version


def releases_in(
    files: Iterable[ListedFile], python: str, glibc: str, platform: Platform
) -> list[IndexRelease]:
    """Return the releases that a project's files belong to, oldest version first."""
    by_version = _by_version(files)
    wheels = {
        version: _fitting_wheel(group, python, glibc, platform)
        for version, group in by_version.items()
    }
    has_binaries = any(wheel and not wheel.endswith("-any.whl") for wheel in wheels.values())
    releases = []
    for version, group in sorted(by_version.items()):
        is_ready = bool(wheels[version])
        if not is_ready and not has_binaries:
            sdists = [file for file in group if file.name.endswith(_SDISTS)]
            is_ready = any(_supports_python(sdist.python, python) for sdist in sdists)
        day = min(file.day for file in group)
        is_yanked = all(file.is_yanked for file in group)
        releases.append(IndexRelease(version, day, is_ready, is_yanked))
    return releases
