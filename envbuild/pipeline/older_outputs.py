"""Tell whether an output of envbuild 0.1.0 is current. It carries its lock, but no identity."""

from collections.abc import Sequence

from envbuild.core.errors import InputError
from envbuild.core.resources import shipped
from envbuild.lock.io import parse_lock
from envbuild.lock.model import Lock
from envbuild.lock.selection import select
from envbuild.pipeline.build import report_file
from envbuild.pipeline.request import Request
from envbuild.solve.plan.format2 import with_current_hashes
from envbuild.source.packaging.job import Job


def _pins(lock: Lock) -> list[object]:
    sources = [(one.name, one.commit, one.download, one.sdist) for one in lock.sources]
    return [sources, [file.sha256 for file in (*lock.conda, *lock.wheels, *lock.apt)]]


def difference_by_lock(request: Request, carried: bytes, sources: Sequence[Job]) -> str:
    """Say what has changed.

    The output's lock must match, and its report must be newer than the recipe and the sources.
    """
    plan, current = request.plan, request.planned.lock
    try:
        lock = with_current_hashes(parse_lock(carried, "lock.json"), plan.cell)
    except InputError:
        return "another recipe"
    if lock.recipe != plan.meaning:
        return "another recipe"
    on_disk = [one.name for one in lock.sources if one.kind == "path"]
    if current and _pins(select(current, request.without, on_disk)) != _pins(lock):
        return "another lock"
    report = report_file(request.options.out / request.name)
    made_at = report.stat().st_mtime if report.exists() else 0
    for job in (job for job in sources if job.name in on_disk):
        files = job.listing.files.values() if job.origin.is_dir() else [job.origin]
        if job.editable or any(file.stat().st_mtime > made_at for file in files):
            return f"other sources of {job.name}"
    is_own = not plan.file.is_relative_to(shipped("recipes"))
    return "another recipe" if is_own and 0 < made_at < plan.file.stat().st_mtime else ""
