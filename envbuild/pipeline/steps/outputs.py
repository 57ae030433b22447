"""Put a build's outputs in place. A failed build never replaces one that is usable.

A build that failed is kept as the image NAME:failed, and in OUT/failed.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from envbuild.core.files import locked, remove_tree, write_whole
from envbuild.core.report import Output, Report
from envbuild.pipeline.build import FAILED, Build, image_name, report_file
from envbuild.pipeline.steps.preload import PRELOADED, wait_for_preloading
from envbuild.ship.bundle.forms import all_folder_names
from envbuild.ship.bundle.volumes import join_script, volumes_of, whole_of

# The tag of an image that `run` made by itself, and that nothing has tested.
UNTESTED = "untested"


def untested_bundle(out: Path, name: str) -> Path:
    """Return the place of a bundle that `run` made by itself. It is hidden from `cp dist/*`."""
    return out / f".{UNTESTED}" / f"{name}.tar"


@contextmanager
def draft_folder(build: Build) -> Iterator[Path]:
    """Give a temporary folder in OUT, so that a finished bundle can be put in place by a rename."""
    out = build.options.out
    out.mkdir(parents=True, exist_ok=True)
    draft = out / f".{build.name}.partial"
    with locked(out / f".{build.name}.writing"):
        remove_tree(draft)
        try:
            yield draft
        finally:
            remove_tree(draft)


def put_in_place(build: Build, report: Report) -> Report:
    """Give the drafts that `report` names their final names, and return the report with those."""
    out, name = build.options.out, build.name
    _clear_failed_build(build)
    build.engine.remove(image_name(name, UNTESTED))
    wait_for_preloading(build)
    build.engine.remove(image_name(name, PRELOADED))
    untested_bundle(out, name).unlink(missing_ok=True)
    with suppress(OSError):  # there is none, or it also holds another recipe's bundle
        untested_bundle(out, name).parent.rmdir()
    if report.is_usable:
        # This comes first, so that an interruption cannot leave the old report beside a new output.
        _remove_reports(out / name)
        state, folder = "latest", out
    else:
        state, folder = FAILED, out / FAILED
    tag = None
    if report.image:
        tag = image_name(name, state)
        build.engine.rename(report.image, tag)
    report = report.model_copy(update={"image": tag, "bundle": _move_bundle(report.bundle, folder)})
    write_reports(report, folder / name)
    if not report.is_usable:
        # Where there is no usable build to protect, the failure shows in the usual place too.
        earlier = _stored_report(out / name)
        if not (earlier and earlier.is_usable):
            write_reports(report, out / name)
    return report


def put_unproven_bundle(build: Build, bundle: Sequence[Output]) -> tuple[Output, ...]:
    """Put an untested bundle in place. If it replaces a tested one, remove that one's report."""
    stem = build.options.out / build.name
    new_hashes = {Path(file.path).name: file.sha256 for file in bundle}
    report = _stored_report(stem)
    for tested in report.bundle if report else ():
        name = Path(tested.path).name
        if name in new_hashes and new_hashes[name] != tested.sha256:
            _remove_reports(stem)
    return _move_bundle(bundle, build.options.out)


def write_reports(report: Report, stem: Path) -> None:
    """Write a report as HTML and as JSON."""
    from envbuild.ship.report.page import html_report  # slow to import

    write_whole(report_file(stem, "html"), html_report(report))
    write_whole(report_file(stem), report.model_dump_json(indent=2) + "\n")


def _remove_reports(stem: Path) -> None:
    for suffix in ("json", "html"):
        report_file(stem, suffix).unlink(missing_ok=True)


def _stored_report(stem: Path) -> Report | None:
    try:
        return Report.model_validate_json(report_file(stem).read_bytes())
    except (OSError, ValueError):
        return None


def _move_bundle(bundle: Sequence[Output], folder: Path) -> tuple[Output, ...]:
    """Move a bundle's files into `folder`, and return them with their new paths."""
    if not bundle:
        return ()
    folder.mkdir(exist_ok=True)
    if len(bundle) > 1:  # it is split, and an earlier bundle may have had more volumes
        whole = folder / whole_of(Path(bundle[0].path)).name
        for volume in volumes_of(whole).values():
            volume.unlink()
    moved = []
    for file in bundle:
        draft = Path(file.path)
        final = draft.replace(folder / draft.name)
        moved.append(file.model_copy(update={"path": str(final)}))
    return tuple(moved)


def _clear_failed_build(build: Build) -> None:
    """Remove the image, the bundle and the reports of an earlier build that failed."""
    build.engine.remove(image_name(build.name, FAILED))
    folder = build.options.out / FAILED
    if not folder.is_dir():
        return
    _remove_reports(folder / build.name)
    for name in all_folder_names(build.name):
        whole = folder / f"{name}.tar"
        for path in (whole, join_script(whole), *volumes_of(whole).values()):
            path.unlink(missing_ok=True)
    with suppress(OSError):  # it also holds another recipe's failed build
        folder.rmdir()
