"""`make`: run every step in order, unless the last result is still up to date."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from envbuild.build.install.environment import Environment
from envbuild.core.errors import EnvbuildError
from envbuild.core.events import Event, Found, StepFinished, listening, note, report_finding, warn
from envbuild.core.report import Finding, Report
from envbuild.engine.choice import choose_engine, needs_docker
from envbuild.init.recipe_file import unedited_body
from envbuild.lock.model import Lock
from envbuild.lock.selection import select
from envbuild.pipeline.build import Build, image_name
from envbuild.pipeline.identity import Identity
from envbuild.pipeline.packing import require_packable
from envbuild.pipeline.ported import port_edits
from envbuild.pipeline.record import BuildRecord, Made
from envbuild.pipeline.remarks import recorded_findings, suspected_gaps
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.debian import renewing_debian
from envbuild.pipeline.steps.download import Local, SourceUnreachable, gather_jobs
from envbuild.pipeline.steps.hashes import require_stated_hashes
from envbuild.pipeline.steps.lock import current_lock, local_facts, ready_to_lock
from envbuild.pipeline.steps.plan import check_names, refuse_home_as_project, require_possible
from envbuild.solve.assets.pinning import locations_of
from envbuild.solve.plan.sources import location
from envbuild.source.packaging.job import BrokenSource
from envbuild.store.cache import Cache, open_cache
from envbuild.store.downloads import Downloader


def _recipe_findings(request: Request, lock: Lock, downloader: Downloader) -> list[Finding]:
    """Hold the lock to the authors' hashes, and return the recipe's gaps and departures."""
    if request.planned.stale and unedited_body(request.plan.file):
        from envbuild.pipeline.repair import read_again

        request = read_again(request)  # locking may have changed it
    return [*recorded_findings(request), *require_stated_hashes(request.plan, lock, downloader)]


def _port(request: Request, lock: Lock) -> list[Finding]:
    """Edit the checkout under --port, and return the edits of this run and of earlier ones."""
    project, edits = request.plan.project, []
    if project is None:
        return []
    if request.port:
        from envbuild.pipeline.steps.breaks import port_project

        edits = port_project(project, lock)
    return port_edits(request.options.out / f".{request.plan.name}.ported.json", project, edits)


@contextmanager
def _downloader_for(request: Request, cache: Cache) -> Iterator[Downloader]:
    """Give a downloader that uses the request's git mirrors, and advise if a source is blocked."""
    downloader = Downloader(cache, offline=request.offline, folders=request.files)
    for source in request.plan.sources:
        if source.name in request.mirrors:
            downloader.git_mirrors[location(request.plan, source)] = request.mirrors[source.name]
    try:
        yield downloader
    except SourceUnreachable as error:
        from envbuild.pipeline.steps.replacements import with_ready_made_way

        raise with_ready_made_way(error, request, downloader) from None


@contextmanager
def open_build(request: Request) -> Iterator[tuple[Build, list[Finding]]]:
    """Check the recipe, lock it and find the sources. An up-to-date build needs no more."""
    options = request.options
    with open_cache() as cache, _downloader_for(request, cache) as downloader:
        engine, obstacle = choose_engine(options.engine, cache.staging)
        if options.dockerfile and not engine.holds_images:
            raise needs_docker("--dockerfile", obstacle)
        if obstacle:
            note(f"{obstacle}, so the host engine compiles and tests")
        check_names(request)
        refuse_home_as_project(request.plan)
        request = ready_to_lock(request, downloader)
        require_packable(request)
        findings = require_possible(request.plan, allow_ptx=options.allow_ptx)
        whole, target = current_lock(request, downloader), request.target
        findings += _recipe_findings(request, whole, downloader)
        gaps = [(str(found.package), found.cause) for found in findings if found.kind == "gap"]
        lock, target = whole, replace(target, gaps=tuple(gaps))
        if request.replaced_files or request.mirrors:
            from envbuild.pipeline.steps.replacements import with_replacements  # slow to import

            lock = with_replacements(whole, request, downloader)
        findings += _port(request, whole)
        lock, facts = select(lock, request.without, request.sources), local_facts(request)
        require_packable(request, lock)
        for name, path in request.sources.items():
            facts[name] = replace(facts.get(name, Local()), given=path)
        # Two runs for one name would take the image's tag from under each other.
        with cache.holding("make", request.name):
            jobs = gather_jobs(lock, facts, target.project, downloader, request.command)
            own = (j for j in jobs if j.source.kind == "path" and j.name not in request.sources)
            identity = Identity.of((whole.recipe, whole.settings), target, whole, own)
            assets = locations_of(request.plan.cell)
            yield Build(lock, target, jobs, identity, options, downloader, engine, assets), findings


def make(request: Request) -> Made:
    """A failed audit or smoke test is a report that says so. Any other failure is raised."""
    try:
        made = renewing_debian(_make, request)
    except BrokenSource as error:
        from envbuild.pipeline.repair import without_broken

        if (mended := without_broken(request, error)) is None:
            raise
    else:
        if made.report.status == "passed":
            return made
        from envbuild.pipeline.repair import mend

        if (mended := mend(request, made.report)) is None:
            return made
    return make(mended)


def _make(request: Request) -> Made:
    seconds: dict[str, float] = {}
    reported: list[Finding] = []

    def collect(event: Event) -> None:
        if isinstance(event, StepFinished):
            seconds[event.name] = round(event.seconds, 2)
        elif isinstance(event, Found):
            reported.append(event.finding)

    with listening(collect), open_build(request) as (build, findings):
        reported[:0] = findings
        suspected = suspected_gaps(request)
        record = BuildRecord(build, [*reported, *suspected.values()])
        if made := record.recall():
            note(f"{request.name} is up to date")
            return made
        # These cost more to import than the check takes.
        from envbuild.pipeline.from_lock import run_steps
        from envbuild.pipeline.steps.breaks import report_breaks

        if project := build.target.project:
            command = None if request.port else request.command("--port")
            reported += report_breaks(project, build.lock, command)
        made = run_steps(build, reported, suspected, seconds)
        if made.report.is_usable:
            record.keep(made)
        return made


def make_each(requests: Sequence[Request]) -> list[Report | EnvbuildError]:
    """One failure does not stop the others."""
    results: list[Report | EnvbuildError] = []
    for number, request in enumerate(requests, 1):
        if len(requests) > 1:
            note(f"{request.name} ({number} of {len(requests)})")
        try:
            results.append(make(request).report)
        except EnvbuildError as error:
            results.append(error)
    return results


@contextmanager
def open_environment(request: Request) -> Iterator[tuple[Build, Environment]]:
    """For a command that writes the environment out, and does not test it."""
    from envbuild.pipeline.steps.environment import make_environment

    with open_build(request) as (build, recorded):
        environment, findings = make_environment(build)
        build.engine.remove(image_name(build.name, "draft"))
        for finding in (*(finding for finding in recorded if finding.kind), *findings):
            warn(finding.cause)
            report_finding(finding)
        yield build, environment
