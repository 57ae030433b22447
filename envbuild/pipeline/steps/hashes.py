"""Hold a lock to the hashes that the authors state."""

import hashlib
from pathlib import Path

from packaging.version import InvalidVersion, Version

from envbuild.core.errors import EnvbuildError
from envbuild.core.report import Finding
from envbuild.knowledge.compat.versions import admits
from envbuild.lock.model import File, IndexFile, Lock
from envbuild.lock.provided import installed_versions
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.sources import location
from envbuild.solve.recipe.repository import StatedHashes
from envbuild.store.addresses import index_file
from envbuild.store.downloads import Download, Downloader
from envbuild.store.settings import pip_mirrors


def require_stated_hashes(plan: Plan, lock: Lock, downloader: Downloader) -> None:
    """Refuse a file that has none of its stated hashes, as pip does."""
    for stated in _stated_hashes(plan):
        file = _locked_file(stated, plan, lock)
        if file is None:
            continue
        algorithms = sorted({digest.partition(":")[0] for digest in stated.digests})
        actual = [f"{name}:{_digest(file, name, plan, downloader)}" for name in algorithms]
        if set(actual).isdisjoint(stated.digests):
            file_name = file.name if isinstance(file, Path) else file.file
            cause = f"{file_name} has the hash {actual[0]}, which is not one that is stated for it"
            fix = (
                "It may be another file than the authors had: check pip's index, then run "
                "`envbuild lock --upgrade`. If you trust the file, state its hash in the recipe."
            )
            raise EnvbuildError(cause, fix, stated.where)


def unchecked_hashes(plan: Plan, lock: Lock) -> list[Finding]:
    """Return a departure for each package whose stated hashes are of another release or build."""
    all_stated = _stated_hashes(plan)
    installed = {*installed_versions(lock), *(source.name for source in lock.sources)}
    checked = {stated.name for stated in all_stated if _locked_file(stated, plan, lock)}
    departures = []
    for stated in all_stated:
        if stated.name in installed and stated.name not in checked:
            cause = (
                f"the hashes of {stated.name}{stated.specifier} were not checked, "
                "because the lock has another release or build of it"
            )
            departures.append(
                Finding(code="hashes-unused", severity="warning", kind="departure", cause=cause)
            )
    return departures


def _stated_hashes(plan: Plan) -> list[StatedHashes]:
    """List the hashes under the recipe's `hashes`, and those in addresses, as in `#sha256=...`."""
    recipe = plan.cell.recipe
    stated = list(recipe.hashes or ())
    for name, entries in recipe.dependencies.items():
        for dependency in entries:
            if dependency.origin and dependency.origin.digests:
                stated.append(StatedHashes(name, "", dependency.origin.digests, dependency.where))
    return stated


def _locked_file(stated: StatedHashes, plan: Plan, lock: Lock) -> File | Path | None:
    """Return the file that the hashes are about, unless the lock takes another release."""
    sdists = [source.sdist for source in lock.sources if source.sdist]
    for file in (*lock.wheels, *sdists):
        if file.name == stated.name and _is_stated_release(file.version, stated.specifier):
            return file
    for source in lock.sources:
        if source.name == stated.name and source.download:
            return source.download
    for wanted in plan.sources:
        if wanted.name == stated.name and wanted.kind == "path":
            path = Path(location(plan, wanted))
            return path if path.is_file() else None
    return None


def _is_stated_release(version: str, specifier: str) -> bool:
    """Compare a pin exactly: the hashes of torch 2.3.1 say nothing of 2.3.1+cu118."""
    try:
        return Version(version) == Version(specifier.lstrip("="))
    except InvalidVersion:
        return admits(specifier, version)


def _digest(file: File | Path, algorithm: str, plan: Plan, downloader: Downloader) -> str:
    """Return a file's hash. A lock holds the SHA-256, so only other algorithms need a download."""
    if isinstance(file, Path):
        path = file
    elif algorithm == "sha256":
        return file.sha256
    elif isinstance(file, IndexFile):
        path = downloader.fetch(index_file(file, plan.python))
    else:
        sources = [source for source in plan.sources if source.name == file.name]
        addresses = [(source.address, pip_mirrors().transport) for source in sources]
        path = downloader.fetch(Download(file.file, file.size, file.sha256, lambda: addresses))
    with path.open("rb") as content:
        return hashlib.file_digest(content, algorithm).hexdigest()
