"""Make an image, and publish it if it passed its checks."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from envbuild.bundle.reading import open_bundle
from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.report import Report
from envbuild.image import tars
from envbuild.pipeline.build import Packing, report_file, report_path
from envbuild.pipeline.make import make
from envbuild.pipeline.outputs import write_reports
from envbuild.pipeline.request import Request
from envbuild.publish.destination import ImageFile, parse_destination
from envbuild.publish.sending import Published, open_destination
from envbuild.store.cache import open_cache

_REASONS_SHOWN = 5


def publish(request: Request, typed_destination: str) -> Published:
    destination = parse_destination(typed_destination)
    out = request.options.out
    bundle = out / f"{request.name}.tar"
    if isinstance(destination, ImageFile) and destination.path.resolve() == bundle.resolve():
        fix = f"Choose another name, such as {bundle.with_suffix('.image.tar')}."
        raise InputError(f"{destination} is where `make` writes the bundle", fix)
    with open_destination(destination) as send, open_cache() as cache:
        # No bundle is needed, but one that `make` wrote must go on matching the report beside it.
        packing = Packing(with_sources=_has_sources(bundle)) if bundle.exists() else None
        made = make(replace(request, options=replace(request.options, packing=packing)))
        path = report_path(out, made.report)
        _refuse_failed(made.report, path)
        for layer in made.image.layers:  # so that a `cache prune` cannot remove them now
            cache.reserve(tars.KIND, layer.path.parent.name)
        published = send(made.image, cache)
    if isinstance(destination, ImageFile):
        write_reports(made.report, Path(str(destination)))
        path = report_file(Path(str(destination)))
    return published.model_copy(update={"report": str(path)})


def _has_sources(bundle: Path) -> bool:
    if bundle.is_file():
        with suppress(EnvbuildError), open_bundle(bundle) as opened:
            return any(name.startswith("sources/") for name in opened.sums)
    return False


def _refuse_failed(report: Report, path: Path) -> None:
    if report.status == "passed":
        return
    reasons = [f"audit: {item.cause}" for item in report.findings if item.severity == "error"]
    reasons += [
        f"smoke: {check.name} on {check.device}: {check.reason}"
        for check in report.checks
        if check.status == "failed"
    ]
    shown = "".join(f"\n  {reason}" for reason in reasons[:_REASONS_SHOWN])
    cause = f"{report.name} is not published, because its audit or smoke test failed{shown}"
    raise EnvbuildError(cause, f"Fix that first. The whole report is {path}.")
