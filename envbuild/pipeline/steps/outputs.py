"""Put a build's outputs in place. A failed build never replaces one that is usable.

A build that failed is kept as the image NAME:failed, and in OUT/failed.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from envbuild.core.files import locked, remove_tree, write_whole
from envbuild.core.report import Output, Report
from envbuild.pipeline.build import FAILED, Build, image_name, report_file
from envbuild.ship.bundle.forms import all_folder_names
from envbuild.ship.bundle.volumes import join_script, volumes_of, whole_of


def write_reports(report: Report, stem: Path) -> None:
    from envbuild.ship.report.page import html_report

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


@contextmanager
def draft_folder(build: Build) -> Iterator[Path]:
    """A temporary folder in OUT, so that a finished bundle can be put in place by a rename."""
    out = build.options.out
    out.mkdir(parents=True, exist_ok=True)
    with locked(out / f".{build.name}.writing"):
        remove_tree(draft := out / f".{build.name}.partial")
        try:
            yield draft
        finally:
            remove_tree(draft)


def _move(bundle: Sequence[Output], folder: Path) -> tuple[Output, ...]:
    paths = [Path(file.path) for file in bundle]
    if paths:
        folder.mkdir(exist_ok=True)
    for volume in volumes_of(folder / whole_of(paths[0]).name).values() if paths[1:] else ():
        volume.unlink()
    moved = (str(path.replace(folder / path.name)) for path in paths)
    return tuple(one.model_copy(update={"path": to}) for one, to in zip(bundle, moved, strict=True))


def _clear_failed(build: Build) -> None:
    build.engine.remove(image_name(build.name, FAILED))
    if (folder := build.options.out / FAILED).is_dir():
        _remove_reports(folder / build.name)
        for whole in (folder / f"{name}.tar" for name in all_folder_names(build.name)):
            for path in (whole, join_script(whole), *volumes_of(whole).values()):
                path.unlink(missing_ok=True)
        with suppress(OSError):  # it holds another recipe's
            folder.rmdir()


def put_in_place(build: Build, report: Report) -> Report:
    """`report` names the temporary files. Return a report that names the final outputs."""
    out, name, usable = build.options.out, build.name, report.is_usable
    _clear_failed(build)
    if usable:  # first, so that no stop leaves the old report beside a new output
        _remove_reports(out / name)
    tag = report.image and image_name(name, "latest" if usable else FAILED)
    if report.image and tag:
        build.engine.rename(report.image, tag)
    folder = out if usable else out / FAILED
    report = report.model_copy(update={"image": tag, "bundle": _move(report.bundle, folder)})
    write_reports(report, folder / name)
    if not usable:
        earlier = _stored_report(out / name)
        if not (earlier and earlier.is_usable):
            write_reports(report, out / name)
    return report


def put_unproven_bundle(build: Build, bundle: Sequence[Output]) -> tuple[Output, ...]:
    """For `envbuild bundle`. If this replaces a tested bundle, remove that bundle's report."""
    stem = build.options.out / build.name
    new = {Path(file.path).name: file.sha256 for file in bundle}
    old = report.bundle if (report := _stored_report(stem)) else ()
    if any(new.get(Path(file.path).name, file.sha256) != file.sha256 for file in old):
        _remove_reports(stem)
    return _move(bundle, build.options.out)
