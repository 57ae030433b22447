"""`make`: run every step in order, unless the last result is still up to date."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from envbuild.build.install.environment import Environment
from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.events import Event, Found, StepFinished, listening, note, report_finding, warn
from envbuild.core.platform import this_platform
from envbuild.core.report import Finding, Report
from envbuild.engine.choice import choose_engine, needs_docker
from envbuild.init.recipe_file import RecipeFile
from envbuild.lock.cross import require_buildable
from envbuild.lock.model import Lock
from envbuild.lock.selection import select
from envbuild.pipeline.build import Build, image_name
from envbuild.pipeline.identity import Identity
from envbuild.pipeline.remarks import recorded_findings, suspected_gaps
from envbuild.pipeline.repair import Amendable, Attempt, RepairLoop
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.bundle_checks import require_packable
from envbuild.pipeline.steps.debian import renewing_debian
from envbuild.pipeline.steps.download import Local, SourceUnreachable, gather_jobs
from envbuild.pipeline.steps.hashes import unchecked_hashes
from envbuild.pipeline.steps.lock import Locking, local_facts
from envbuild.pipeline.steps.plan import check_names, refuse_home_as_project, require_possible
from envbuild.pipeline.steps.port_journal import port_edits
from envbuild.pipeline.steps.preload import Preloader
from envbuild.pipeline.steps.shared_wheels import pushing_wheels
from envbuild.pipeline.steps.up_to_date import BuildRecord, Made
from envbuild.solve.assets.pinning import locations_of
from envbuild.solve.plan.locks import plan_with_lock
from envbuild.solve.plan.sources import location
from envbuild.solve.recipe.loader import Cell, load_cells
from envbuild.source.packaging.job import BrokenSource, Job
from envbuild.store.cache import Cache, open_cache
from envbuild.store.downloads import Downloader

# An import inside a function is there because it takes longer than a whole up-to-date `make`.
if TYPE_CHECKING:
    from envbuild.pipeline.checkpoints import Checkpoints


def make(request: Request) -> Made:
    """Build an environment, and amend an unedited recipe where that lets the build pass.

    A failed audit or smoke test gives a report that says so. Any other failure is raised.
    """
    return _RepairableBuild(request).run()


def make_each(requests: Sequence[Request]) -> list[Report | EnvbuildError]:
    """Build several environments in turn. One failure does not stop the others."""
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
def open_environment(
    request: Request, *, preloads_system: bool = False
) -> Iterator[tuple[Build, Environment]]:
    """Install the environment for a command that writes it out, and does not test it."""
    from envbuild.pipeline.steps.environment import make_environment

    with open_build(request) as (build, recipe_findings):
        with closing(Preloader(build, only_system=True)) as preloader:
            environment, build_findings = make_environment(
                build, preloader=preloader if preloads_system else None
            )
        build.engine.remove(image_name(build.name, "draft"))
        gaps_and_departures = [finding for finding in recipe_findings if finding.kind]
        for finding in (*gaps_and_departures, *build_findings):
            warn(finding.cause)
            report_finding(finding)
        yield build, environment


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
        require_buildable(request.plan.platform)
        if options.dockerfile and request.plan.platform is not this_platform():
            cause = "--dockerfile would give the ARM image this machine's architecture"
            raise InputError(cause, "Drop it, or build on an ARM machine.")
        check_names(request)
        refuse_home_as_project(request.plan)

        locking = Locking(request, downloader)
        request = locking.request
        require_packable(request)
        findings = require_possible(request.plan, allow_ptx=options.allow_ptx)
        recipes_lock = locking.current_lock()
        findings += _recipe_findings(request, recipes_lock)
        target = replace(request.target, gaps=_gaps_among(findings))

        # The lock of what is really installed, after --source and --without.
        lock = _with_replacements(recipes_lock, request, downloader)
        findings += _port(request, recipes_lock)
        lock = select(lock, request.without, request.sources)
        require_packable(request, lock)

        # Two runs for one name would take the image's tag from under each other.
        with cache.holding("make", request.name):
            jobs = _gather_jobs(lock, request, downloader)
            recipe_keys = (recipes_lock.recipe, recipes_lock.settings)
            identity = Identity.of(recipe_keys, target, recipes_lock, _own_folders(jobs, request))
            assets = locations_of(request.plan.cell)
            yield Build(lock, target, jobs, identity, options, downloader, engine, assets), findings


class _RepairableBuild:
    """Building as a step of the repair loop. The cache spares each attempt what is unchanged."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._checkpoints: Checkpoints | None = None
        self._loop = RepairLoop(request.plan.cell, self._attempt)
        # An amended recipe could not be locked, and advice may need the package index.
        self._is_frozen = request.locked or request.offline
        self._was_up_to_date = False
        self._shown_breaks: list[Finding] = []

    def run(self) -> Made:
        """Return the last attempt's result, and show what an edited recipe lacks."""
        if self._is_frozen:
            return renewing_debian(self._make_once, self._request)
        attempt = self._loop.run()
        made = attempt.result()
        for line in self._loop.advice(attempt.diagnoses):
            warn(line)
        return made

    def _attempt(self, cell: Cell) -> Attempt[Made]:
        """Build once, and diagnose whatever went wrong or is missing."""
        request = self._request if cell is self._request.plan.cell else _read_again(self._request)
        try:
            made = renewing_debian(self._make_once, request)
        except Amendable as stop:
            return Attempt(stop, stop.diagnoses)
        except BrokenSource as error:
            if error.name in request.sources:  # the fault is in the user's own copy
                raise
            from envbuild.pipeline.diagnosing import diagnose_build

            return Attempt(error, diagnose_build(error))
        if self._was_up_to_date and made.report.status == "passed":
            return Attempt(made)
        from envbuild.pipeline.diagnosing import diagnose_report

        return Attempt(made, diagnose_report(made.report))

    def _make_once(self, request: Request) -> Made:
        """Run the steps for the recipe as it is, or recall their result."""
        seconds: dict[str, float] = {}
        findings: list[Finding] = []

        def collect(event: Event) -> None:
            if isinstance(event, StepFinished):
                seconds[event.name] = round(event.seconds, 2)
            elif isinstance(event, Found):
                findings.append(event.finding)

        with (
            listening(collect),
            open_build(request) as (build, recipe_findings),
            pushing_wheels(build) as push_wheels,
        ):
            findings[:0] = recipe_findings
            suspected = suspected_gaps(request)
            record = BuildRecord(build, [*findings, *suspected.values()])
            made = record.recall()
            self._was_up_to_date = made is not None
            if made:
                note(f"{request.name} is up to date")
                push_wheels()
                return made
            from envbuild.pipeline.checkpoints import Checkpoints
            from envbuild.pipeline.from_lock import run_steps

            findings += self._report_breaks(request, build)
            loop = None if self._is_frozen else self._loop
            if not self._checkpoints:
                self._checkpoints = Checkpoints(request.plan.file, loop, record.has_earlier)
            made = run_steps(build, findings, suspected, seconds, self._checkpoints)
            if made.report.is_usable:
                record.keep(made)
                push_wheels()
            return made

    def _report_breaks(self, request: Request, build: Build) -> list[Finding]:
        """Return the project's version breaks, and warn of those that no earlier attempt showed."""
        from envbuild.pipeline.steps.breaks import locked_breaks, warn_of_breaks

        if build.target.project is None:
            return []
        breaks = locked_breaks(build.target.project, build.lock)
        unseen = [finding for finding in breaks if finding not in self._shown_breaks]
        warn_of_breaks(unseen, None if request.port else request.command("--port"))
        self._shown_breaks += unseen
        return breaks


def _read_again(request: Request) -> Request:
    """Return the request for the recipe and the lock as they are on disk now."""
    (cell,) = load_cells(request.argument)
    return replace(request, planned=plan_with_lock(cell))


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


def _recipe_findings(request: Request, lock: Lock) -> list[Finding]:
    """Return the recipe's gaps and departures."""
    was_locked_again = request.planned.stale or request.planned.lock != lock
    if was_locked_again and RecipeFile.read(request.plan.file).is_unedited():
        request = _read_again(request)  # locking may have amended it
    return [*recorded_findings(request, lock), *unchecked_hashes(request.plan, lock)]


def _gaps_among(findings: list[Finding]) -> tuple[tuple[str, str], ...]:
    """Return the name and the cause of each gap."""
    gaps = [finding for finding in findings if finding.kind == "gap"]
    return tuple((str(gap.package), gap.cause) for gap in gaps)


def _with_replacements(lock: Lock, request: Request, downloader: Downloader) -> Lock:
    if not request.replaced_files and not request.mirrors:
        return lock
    from envbuild.pipeline.steps.replacements import with_replacements

    return with_replacements(lock, request, downloader)


def _port(request: Request, lock: Lock) -> list[Finding]:
    """Edit the checkout under --port, and return the edits of this run and of earlier ones."""
    project = request.plan.project
    if project is None:
        return []
    edits = []
    if request.port:
        from envbuild.pipeline.steps.breaks import port_project

        edits = port_project(project, lock)
    return port_edits(request.options.out / f".{request.plan.name}.ported.json", project, edits)


def _gather_jobs(lock: Lock, request: Request, downloader: Downloader) -> Sequence[Job]:
    """Fetch the sources of the packages to compile, or take those that --source gives."""
    facts = local_facts(request)
    for name, path in request.sources.items():
        facts[name] = replace(facts.get(name, Local()), given=path)
    return gather_jobs(lock, facts, request.plan.project, downloader, request.command)


def _own_folders(jobs: Sequence[Job], request: Request) -> list[Job]:
    """Return the jobs that build a folder which the recipe itself names."""
    return [job for job in jobs if job.source.kind == "path" and job.name not in request.sources]
