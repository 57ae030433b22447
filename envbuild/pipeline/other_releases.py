"""Find other releases that mend a missing name or a failed import, by trying them."""

import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envbuild.core.events import step
from envbuild.core.report import Check
from envbuild.init.naming import provider_among
from envbuild.init.repair.diagnoses import (
    Diagnosis,
    LaterDependencies,
    OlderRelease,
    OutdatedPin,
    RemovedName,
)
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.markers import marker_holds
from envbuild.lock.model import IndexFile
from envbuild.pipeline.steps.trial import TrialEnvironment
from envbuild.solve.resolve.dates import release_for_python
from envbuild.solve.resolve.index_files import IndexFiles
from envbuild.solve.resolve.releases import releases_in
from envbuild.solve.resolve.sources import parse_requirements
from envbuild.source.packaging.wheel_metadata import read_metadata
from envbuild.source.packaging.wheel_tags import best_wheel
from envbuild.store.addresses import index_file
from envbuild.store.settings import pip_mirrors
from envbuild.store.uv import file_name
from envbuild.verify.smoke.results import (
    MissingUse,
    failed_imports,
    missing_uses,
    modules_in_tracebacks,
)

# Each try downloads a wheel and imports the project.
_MOST_TRIES = 5


def diagnose_removed_names(
    trial: TrialEnvironment,
    checks: Sequence[Check],
    has_remedy: Callable[[Sequence[Diagnosis]], bool],
) -> list[Diagnosis]:
    """Return the packages that a bound would mend. `has_remedy` spares a search in vain."""
    wheels = {wheel.name: wheel for wheel in trial.build.lock.wheels if _may_be_bounded(wheel)}
    first_uses: dict[str, MissingUse] = {}
    for use in missing_uses(checks):
        package = provider_among(use.top_module, wheels)
        if package and use.is_main:
            first_uses.setdefault(package, use)

    diagnoses: list[Diagnosis] = []
    for package, use in first_uses.items():
        locked, place = wheels[package], f"{use.file}:{use.line}"
        if not has_remedy([RemovedName(package, use.name, place, locked.version)]):
            continue
        with step(f"try older releases of {package}"):
            release = _last_working_release(trial, locked, use.top_module, checks)
        if release:
            diagnoses.append(RemovedName(package, use.name, place, release))
    return diagnoses


def diagnose_later_dependencies(
    trial: TrialEnvironment,
    checks: Sequence[Check],
    has_remedy: Callable[[Sequence[Diagnosis]], bool],
) -> list[Diagnosis]:
    """Return a package whose failed import is mended if its needs go back to its own day."""
    wheels = {wheel.name: wheel for wheel in trial.build.lock.wheels if _may_be_bounded(wheel)}
    suspects = []
    for module in modules_in_tracebacks(checks):
        package = provider_among(module, wheels)
        if package and package not in suspects:
            suspects.append(package)
    if not suspects:
        return []

    index = IndexFiles("pypi", pip_mirrors(), trial.build.downloader)
    needs = _needs_of_wheels(trial)
    for package in suspects[:_MOST_TRIES]:
        older = {}
        for release in _needs_on_its_day(trial, index, package, wheels, needs):
            if not has_remedy([LaterDependencies(package, (release,))]):
                continue
            if wheel := _download_wheel(trial, index, release.package, release.version):
                older[release] = wheel
        if not older:
            continue
        with step(f"try {package} with the releases of its day"):
            after = _try_with(trial, *older.values())
        if failed_imports(after) < failed_imports(checks):
            return [LaterDependencies(package, tuple(older))]
    return []


def diagnose_outdated_pins(
    trial: TrialEnvironment,
    checks: Sequence[Check],
    has_remedy: Callable[[Sequence[Diagnosis]], bool],
) -> list[Diagnosis]:
    """Return a pin whose later release mends a failed import, or has a name that the code uses.

    A moved torch states no bound on some of its needs, a pin may be older than the Python, and
    authors often upgrade a package without changing their list.
    """
    wheels = {wheel.name: wheel for wheel in trial.build.lock.wheels}
    needs = _needs_of_wheels(trial)
    suspects: dict[str, OutdatedPin] = {}
    for name, why in _suspects(checks, wheels, needs):
        pin = OutdatedPin(name, why, wheels[name].version)
        if has_remedy([pin]):
            suspects.setdefault(name, pin)

    index = IndexFiles("pypi", pip_mirrors(), trial.build.downloader)
    tries_left = 2 * _MOST_TRIES
    for pin in suspects.values():
        allowed = _allowed_by_all(pin.package, needs)
        for version in _later_releases(trial, index, wheels[pin.package], allowed)[:tries_left]:
            wheel = _download_wheel(trial, index, pin.package, version)
            if wheel is None:
                continue
            tries_left -= 1
            with step(f"try {pin.package} {version}"):
                after = _try_with(trial, wheel)
            if _is_better(checks, after):
                return [replace(pin, working_release=version)]
    return []


def _suspects(
    checks: Sequence[Check], wheels: Mapping[str, IndexFile], needs: Mapping[str, list[Requirement]]
) -> Iterator[tuple[str, str]]:
    """Yield each locked package that may be too old, with what fails."""
    for module in modules_in_tracebacks(checks):
        if failing := provider_among(module, wheels):
            for name in (failing, *(need.name for need in needs[failing])):
                if name in wheels:
                    yield name, f"{failing} does not import with the older release"
    for use in missing_uses(checks):
        if use.is_main and (package := provider_among(use.top_module, wheels)):
            yield package, f"{use.file}:{use.line} needs a later {use.name}"


def _later_releases(
    trial: TrialEnvironment, index: IndexFiles, locked: IndexFile, allowed: SpecifierSet
) -> list[str]:
    """Return the last releases of the nearest later series, which depart least, and the newest."""
    lock = trial.build.lock
    last_of_series = {}
    for release in releases_in(index.listing(locked.name), lock.python, lock.glibc, lock.platform):
        is_later = release.version > Version(locked.version)
        if is_later and release.is_offered and allowed.contains(release.version, prereleases=False):
            last_of_series[release.version.release[:2]] = str(release.version)
    versions = list(last_of_series.values())
    return list(dict.fromkeys(versions[:3] + versions[-1:]))


def _is_better(before: Sequence[Check], after: Sequence[Check]) -> bool:
    """Return whether an import or a name works now, and none that worked has begun to fail.

    What lay behind a failed import was not tried, so it may fail only now.
    """
    tried = {check.name for check in before if check.status != "skipped"}
    failed = failed_imports(check for check in after if check.name in tried)
    if failed != failed_imports(before):
        return failed < failed_imports(before)
    return _lines_with_missing_names(after) < _lines_with_missing_names(before)


def _lines_with_missing_names(checks: Sequence[Check]) -> set[tuple[str, int]]:
    return {(use.file, use.line) for use in missing_uses(checks) if use.is_main}


def _needs_of_wheels(trial: TrialEnvironment) -> dict[str, list[Requirement]]:
    """Read what each locked wheel requires. The trial has downloaded them all."""
    lock = trial.build.lock
    needs = {}
    for wheel in lock.wheels:
        metadata = read_metadata(trial.build.downloader.fetch(index_file(wheel, lock.python)))
        requirements = parse_requirements(metadata.requires)
        needs[wheel.name] = [
            need for need in requirements if marker_holds(need, lock.python, lock.platform)
        ]
    return needs


def _needs_on_its_day(
    trial: TrialEnvironment,
    index: IndexFiles,
    package: str,
    wheels: Mapping[str, IndexFile],
    needs: Mapping[str, list[Requirement]],
) -> list[OlderRelease]:
    """Return each need that was older on the day of a package's release than it is in the lock."""
    lock = trial.build.lock
    day = ""
    for own in releases_in(index.listing(package), lock.python, lock.glibc, lock.platform):
        if own.version == Version(wheels[package].version):
            day = own.day
    older = []
    for name in sorted({need.name for need in needs[package]} & wheels.keys()):
        releases = releases_in(index.listing(name), lock.python, lock.glibc, lock.platform)
        release = release_for_python(day, lock.python, releases, _allowed_by_all(name, needs))
        if release and release.version < Version(wheels[name].version):
            older.append(OlderRelease(name, str(release.version)))
    return older


def _allowed_by_all(name: str, needs: Mapping[str, list[Requirement]]) -> SpecifierSet:
    """Return the versions of a package that every wheel accepts, so that a bound still locks."""
    allowed = SpecifierSet()
    for requirements in needs.values():
        for requirement in requirements:
            if requirement.name == name:
                allowed &= requirement.specifier
    return allowed


def _may_be_bounded(wheel: IndexFile) -> bool:
    """Return False for what goes with this torch. There, only the project's code can give way."""
    known = known_package(wheel.name)
    return not wheel.core and wheel.index == "pypi" and not (known and known.follows_torch)


def _last_working_release(
    trial: TrialEnvironment, locked: IndexFile, module: str, before: Sequence[Check]
) -> str | None:
    """Return the newest older release that has every name, and that breaks no import."""
    lock, downloader = trial.build.lock, trial.build.downloader
    index = IndexFiles("pypi", pip_mirrors(), downloader)
    # Names go with a new minor release, so only the last release of each series is tried.
    last_of_series = {}
    for release in releases_in(index.listing(locked.name), lock.python, lock.glibc, lock.platform):
        series = release.version.release[:2]
        is_older = series < Version(locked.version).release[:2]
        if is_older and release.is_offered and not release.version.is_prerelease:
            last_of_series[series] = str(release.version)

    for version in list(reversed(last_of_series.values()))[:_MOST_TRIES]:
        wheel = _download_wheel(trial, index, locked.name, version)
        if wheel is None:
            continue
        checks = _try_with(trial, wheel)
        lacks_names = any(use.top_module == module and use.is_main for use in missing_uses(checks))
        if not lacks_names and failed_imports(checks) <= failed_imports(before):
            return version
    return None


def _download_wheel(
    trial: TrialEnvironment, index: IndexFiles, name: str, version: str
) -> Path | None:
    lock = trial.build.lock
    for files in index.release(name, version):
        wheels = {file_name(file.url): file for file in files if file.package_type == "wheel"}
        if fitting := best_wheel(wheels, lock.python, lock.glibc, lock.platform):
            pinned, _ = index.pin(name, version, wheels[fitting])
            return trial.build.downloader.fetch(index_file(pinned, lock.python))
    return None


def _try_with(trial: TrialEnvironment, *wheels: Path) -> tuple[Check, ...]:
    """Run the probe with the files of these wheels in front of the installed releases."""
    folder = Path(tempfile.mkdtemp(dir=trial.work))
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)
    return trial.run_probe(first_on_path=folder)
