"""Find the last release of a package that has the names which the project uses, by trying it."""

import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

from packaging.version import Version

from envbuild.core.events import step
from envbuild.core.report import Check
from envbuild.init.naming import provider_among
from envbuild.init.repair.diagnoses import Diagnosis, RemovedName
from envbuild.knowledge.catalog.search import known_package
from envbuild.lock.model import IndexFile
from envbuild.pipeline.steps.trial import TrialEnvironment
from envbuild.solve.resolve.index_files import IndexFiles
from envbuild.solve.resolve.releases import releases_in
from envbuild.source.packaging.wheel_tags import best_wheel
from envbuild.store.addresses import index_file
from envbuild.store.settings import pip_mirrors
from envbuild.store.uv import file_name
from envbuild.verify.smoke.results import MissingUse, failed_imports, missing_uses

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
    for release in releases_in(index.listing(locked.name), lock.python, lock.glibc):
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
        if fitting := best_wheel(wheels, lock.python, lock.glibc):
            pinned, _ = index.pin(name, version, wheels[fitting])
            return trial.build.downloader.fetch(index_file(pinned, lock.python))
    return None


def _try_with(trial: TrialEnvironment, wheel: Path) -> tuple[Check, ...]:
    """Run the probe with a wheel's files in front of the installed release."""
    folder = Path(tempfile.mkdtemp(dir=trial.work))
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return trial.run_probe(first_on_path=folder)
