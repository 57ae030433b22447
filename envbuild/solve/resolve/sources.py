"""Pin the packages that are built from source, and learn what they need."""

import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envbuild.core.errors import InputError
from envbuild.lock.model import File, Source
from envbuild.solve.plan.model import Plan, SourcePlan
from envbuild.solve.plan.sources import location, with_settings
from envbuild.solve.resolve.at_hand import NeedsNetwork
from envbuild.solve.resolve.pip import PipSolver
from envbuild.solve.resolve.ready_wheels import pin_wheel
from envbuild.source.packaging.job import Job
from envbuild.source.packaging.metadata import PackageMetadata, read_project
from envbuild.source.packaging.wheel_metadata import read_metadata
from envbuild.store import git
from envbuild.store.downloads import Downloader, NotDownloaded
from envbuild.store.settings import pip_mirrors
from envbuild.store.sources import obtain
from envbuild.store.uv import file_name


@contextmanager
def advising_if_unreachable(wanted: SourcePlan) -> Iterator[None]:
    """Give a blocked source's error its line in the recipe, and the ways around that server."""
    try:
        yield
    except (git.GitUnreachable, NotDownloaded) as error:
        ways = [error.fix]
        if wanted.kind == "git":
            ways.append(f"Or give `make` a git mirror of it, with --source {wanted.name}=ADDRESS.")
        ways.append("Or get its files on another machine, and name them in this line under `path`.")
        ways.append("To do without it, delete the line.")
        fix = "\n  ".join(ways)
        raise type(error)(error.cause, fix, error.where or wanted.where) from None


def _find_commit(plan: Plan, wanted: SourcePlan, downloader: Downloader) -> str:
    """Ask the repository for the commit. If it is out of reach, the catalog's commit will do."""
    address, day = location(plan, wanted), plan.cell.recipe.as_of
    try:
        if day and not (wanted.rev or wanted.commit):
            commit = git.commit_of_day(downloader, address, day)
        else:
            commit = git.find_commit(downloader, address, wanted.rev)
    except git.GitUnreachable:
        if wanted.commit:
            return wanted.commit
        raise
    if commit is None:
        cause = f"{wanted.address} has no tag, branch or commit {wanted.rev}"
        raise InputError(cause, "Correct `rev`.", wanted.where)
    if wanted.commit not in (None, commit):
        cause = f"{wanted.rev} of {wanted.address} is {commit}, not the recorded {wanted.commit}"
        raise InputError(cause, "Name the repository and the commit that you trust.", wanted.where)
    return commit


def pin_source(plan: Plan, wanted: SourcePlan, solver: PipSolver, downloader: Downloader) -> Source:
    """Pin a source to a commit or to a file. A folder on disk has nothing to pin."""
    source = Source(name=wanted.name, kind=wanted.kind)
    if downloader.offline and wanted.kind in ("git", "url", "wheels"):
        if not wanted.commit:
            raise NeedsNetwork(f"the source of {wanted.name}")
        return source.model_copy(update={"commit": wanted.commit})
    if wanted.kind == "git":
        return source.model_copy(update={"commit": _find_commit(plan, wanted, downloader)})
    if wanted.kind == "sdist":
        if sdist := solver.sdist(wanted.name, wanted.address):
            return source.model_copy(update={"sdist": sdist})
        cause = f"the index has no sdist of {wanted.name} {wanted.address}"
        raise InputError(cause, "Correct the version, or list its wheel under `pip`.", wanted.where)
    if wanted.kind == "wheels":
        return source.model_copy(update={"download": pin_wheel(plan, wanted, downloader)})
    if wanted.kind == "url":
        name = file_name(wanted.address)
        if not name.endswith(".whl"):
            name = f"{wanted.name}.archive"
        path, sha256 = downloader.fetch_unpinned(wanted.address, pip_mirrors().transport, name)
        file = File(
            name=wanted.name, version="0", file=name, size=path.stat().st_size, sha256=sha256
        )
        return source.model_copy(update={"download": file})
    return source


def inspect_source(
    plan: Plan, wanted: SourcePlan | None, pin: Source, downloader: Downloader, given: Path | None
) -> PackageMetadata:
    """Fetch a source, and read its metadata without running it.

    `wanted` is None for an sdist that uv chose. `given` is a folder from --source.
    """
    place = location(plan, wanted) if wanted else None
    origin = given or obtain(pin, place, plan.python, downloader)
    if origin.suffix == ".whl" and zipfile.is_zipfile(origin):
        requires = read_metadata(origin).requires
        return PackageMetadata("", (), (), requires, compiles=False, has_cuda=False)
    source = with_settings(pin, wanted, plan.file.parent) if wanted else pin
    job = Job(source, origin, plan.project, where=wanted.where if wanted else None)
    with downloader.cache.scratch("source") as scratch:
        project = read_project(job.stage(scratch / "source"), pin.name, job.where)
    overrides = wanted.overrides if wanted else ()
    replaced = {need.name for need in parse_requirements(overrides)}
    kept = (str(need) for need in parse_requirements(project.requires) if need.name not in replaced)
    return replace(project, requires=(*kept, *overrides))


def parse_requirements(requirements: Iterable[str]) -> list[Requirement]:
    """Parse requirements, and normalise their names.

    What does not parse is left out, as it may be only part of a string that `setup.py` builds.
    """
    valid = []
    for text in requirements:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue
        requirement.name = canonicalize_name(requirement.name)
        valid.append(requirement)
    return valid
