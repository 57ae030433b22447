"""A project's releases: when each came out, and whether it installs without a compiler."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename
from packaging.version import InvalidVersion, Version

from envbuild.core.platform import PLATFORM
from envbuild.source.packaging.wheel_tags import best_wheel
from envbuild.store.indexes import ListedFile

_SDISTS = (".tar.gz", ".zip")


@dataclass(frozen=True)
class IndexRelease:
    version: Version
    # Of its first file, as 2023-09-08. Empty if the index does not say.
    day: str
    # It has a wheel for the target, or is an sdist of a project that has no binaries.
    is_ready: bool
    is_yanked: bool

    @property
    def is_offered(self) -> bool:
        return self.is_ready and not self.is_yanked


def _version(file: ListedFile) -> str:
    if file.name.endswith(".whl"):
        return file.name.split("-")[1] if "-" in file.name else ""
    return file.name.removesuffix(".tar.gz").removesuffix(".zip").rpartition("-")[2]


def _allows(file: ListedFile, python: str) -> bool:
    try:
        return SpecifierSet(file.python).contains(f"{python}.99")
    except InvalidSpecifier:
        return True


def _wheel(files: Iterable[ListedFile], python: str, glibc: str) -> str | None:
    endings = ("-any.whl", f"{PLATFORM.machine}.whl")
    names = (one.name for one in files if one.name.endswith(endings) and _allows(one, python))
    try:
        return best_wheel(names, python, glibc)
    except (InvalidWheelFilename, InvalidVersion):
        return None


def releases_in(files: Iterable[ListedFile], python: str, glibc: str) -> list[IndexRelease]:
    """Oldest version first."""
    written: dict[str, list[ListedFile]] = {}
    for file in files:
        if file.name.endswith((".whl", *_SDISTS)):
            written.setdefault(_version(file), []).append(file)
    grouped: dict[Version, list[ListedFile]] = {}
    for text, each in written.items():
        with suppress(InvalidVersion):
            grouped.setdefault(Version(text), []).extend(each)
    wheels = {version: _wheel(each, python, glibc) for version, each in grouped.items()}
    has_binaries = any(wheel and not wheel.endswith("-any.whl") for wheel in wheels.values())

    def is_ready(version: Version) -> bool:
        sdists = (one for one in grouped[version] if one.name.endswith(_SDISTS))
        plain = not has_binaries and any(_allows(one, python) for one in sdists)
        return bool(wheels[version]) or plain

    return [
        IndexRelease(
            version,
            min(file.day for file in each),
            is_ready(version),
            all(file.is_yanked for file in each),
        )
        for version, each in sorted(grouped.items())
    ]
