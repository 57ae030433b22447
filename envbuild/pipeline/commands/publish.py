"""`publish`: make an image, and publish it if it passed its checks."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.files import sha256_of
from envbuild.core.report import EXIT_CODES, Report
from envbuild.pipeline.build import Options, Packing, report_file, report_path
from envbuild.pipeline.commands.make import make
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.outputs import write_reports
from envbuild.pipeline.steps.up_to_date import Made
from envbuild.ship.bundle.reading import open_bundle
from envbuild.ship.bundle.volumes import whole_of
from envbuild.ship.image import tars
from envbuild.ship.publish.checksum import matches_checksum
from envbuild.ship.publish.destination import ImageFile, Reference, parse_destination
from envbuild.ship.publish.sending import GpuChecks, Published, Sender, open_destination
from envbuild.store.cache import Cache, open_cache

GPU_LABEL = "envbuild.gpu-checks"
_REASONS_SHOWN = 5


class Incomplete(EnvbuildError):
    """The build is usable, but has gaps that the user has not accepted."""

    exit_code = EXIT_CODES["incomplete"]


def publish(
    request: Request, typed_destination: str, *, force: bool = False, join: bool = False
) -> Published:
    """Make the image, unless it is up to date, and send it to a registry or write it as a file."""
    destination = parse_destination(typed_destination)
    bundle = request.options.out / f"{request.name}.tar"
    if isinstance(destination, ImageFile):
        if destination.path.resolve() == bundle.resolve():
            fix = f"Choose another name, such as {bundle.with_suffix('.image.tar')}."
            raise InputError(f"{destination} is where `make` writes the bundle", fix)
        if not force:
            _refuse_unrelated(destination.path)

    with open_destination(destination, join=join) as send, open_cache() as cache:
        # No bundle is needed, but one that `make` wrote must go on matching the report beside it.
        packing = Packing(with_sources=_has_sources(bundle)) if bundle.exists() else None
        made = make(replace(request, options=replace(request.options, packing=packing)))
        report = report_path(request.options.out, made.report)
        return _send_if_passed(made, report, destination, send, cache)


def publish_bundle(
    bundle: Path,
    typed_destination: str,
    options: Options,
    *,
    force: bool = False,
    join: bool = False,
) -> Published:
    """Make the image from a bundle's own files, test it, and publish it."""
    destination = parse_destination(typed_destination)
    if isinstance(destination, ImageFile):
        if destination.path.resolve() == whole_of(bundle).resolve():
            fix = f"Choose another name, such as {destination.path.with_suffix('.image.tar')}."
            raise InputError(f"{destination} is the bundle itself", fix)
        if not force:
            _refuse_unrelated(destination.path)
    _refuse_as_reported(bundle)

    with open_destination(destination, join=join) as send, open_cache() as cache:
        from envbuild.pipeline.from_bundle import make_from_bundle  # a recipe may need none of it

        made = make_from_bundle(bundle, options, cache)
        # Under a name of its own, so that the report of the bundle's build stays.
        stem = options.out / f"{made.report.name}.image"
        write_reports(made.report, stem)
        return _send_if_passed(made, report_file(stem), destination, send, cache)


def _send_if_passed(
    made: Made, report: Path, destination: Reference | ImageFile, send: Sender, cache: Cache
) -> Published:
    """Send an image whose build has passed. `report` is where that build's report lies."""
    _refuse_failed(made.report, report)
    _refuse_incomplete(made.report, report)
    image = made.image
    gpu_checks = _gpu_checks(made.report)
    if gpu_checks:
        image = replace(image, labels={**image.labels, GPU_LABEL: gpu_checks})
    for layer in image.layers:  # so that a `cache prune` cannot remove them now
        tars.reserve_layer(cache, layer)
    published = send(image, cache)

    if isinstance(destination, ImageFile):  # a file travels with its report
        stem = Path(str(destination))
        write_reports(made.report, stem)
        report = report_file(stem)
    return published.model_copy(update={"report": str(report), "gpu_checks": gpu_checks})


def _refuse_as_reported(bundle: Path) -> None:
    """Refuse a bundle if the report beside it says that it did not pass.

    That build could also test the checkout, which is not at hand now.
    """
    path = report_file(whole_of(bundle).absolute().with_suffix(""))
    try:
        report = Report.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        return
    if report.status == "passed" or not bundle.is_file():
        return
    if sha256_of(bundle) in {file.sha256 for file in report.bundle}:
        _refuse_failed(report, path)
        _refuse_incomplete(report, path)


def _refuse_unrelated(path: Path) -> None:
    """Refuse to replace a file, unless `publish` wrote it and nobody has changed it since."""
    if path.exists() and not (report_file(path).is_file() and matches_checksum(path)):
        cause = "this file exists, and nothing shows that `envbuild publish` wrote it as it is"
        fix = "Choose another name, or replace it with --force."
        raise InputError(cause, fix, Location(str(path)))


def _gpu_checks(report: Report) -> GpuChecks | None:
    """Return how far an image that has no failed check was tested on a GPU."""
    if report.cuda == "cpu":
        return None
    statuses = {check.status for check in report.checks if check.device == "cuda"}
    if "passed" not in statuses:
        return "skipped"
    return "partly skipped" if "skipped" in statuses else "passed"


def _has_sources(bundle: Path) -> bool:
    """Return whether a bundle was made with --with-sources."""
    if bundle.is_file():
        with suppress(EnvbuildError), open_bundle(bundle) as opened:
            return any(name.startswith("sources/") for name in opened.sums)
    return False


def _refuse_failed(report: Report, path: Path) -> None:
    """Raise, with the first reasons, if the audit or the smoke test failed."""
    if report.is_usable:
        return
    reasons = []
    for finding in report.findings:
        if finding.severity == "error":
            reasons.append(f"audit: {finding.cause}")
    for check in report.checks:
        if check.status == "failed":
            reasons.append(f"smoke: {check.name} on {check.device}: {check.reason}")
    shown = "".join(f"\n  {reason}" for reason in reasons[:_REASONS_SHOWN])
    cause = f"{report.name} is not published, because its audit or smoke test failed{shown}"
    raise EnvbuildError(cause, f"Fix that first. The whole report is {path}.")


def _refuse_incomplete(report: Report, path: Path) -> None:
    """Raise if the image has gaps: those who pull it do not see the summary that names them."""
    if report.status != "incomplete":
        return
    gaps = [f"{gap.cause} {gap.fix}".strip() for gap in report.findings if gap.kind == "gap"]
    gaps += [f"{check.name} was not tested: {check.reason}" for check in report.checks if check.gap]
    shown = "".join(f"\n  {gap}" for gap in gaps)
    fix = f"Close each gap, or accept it with --without or in the recipe. The report is {path}."
    raise Incomplete(f"{report.name} is not published, because it is incomplete{shown}", fix)
