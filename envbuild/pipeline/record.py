"""The up-to-date check. A finished build is reused while its inputs have the same content."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from envbuild.core.files import key_of, write_whole
from envbuild.core.report import Finding, Record, Report
from envbuild.core.resources import code_digest
from envbuild.engine.gpus import chosen_gpus, has_gpu_driver
from envbuild.engine.image import Image
from envbuild.pipeline.build import Build, report_file
from envbuild.pipeline.steps.checkout_state import checkout_state
from envbuild.ship.image import tars
from envbuild.source.imports.graph import import_graph
from envbuild.store.place import BUILDS


@dataclass(frozen=True)
class Made:
    report: Report
    image: Image


class _Entry(Record):
    format: Literal[2] = 2
    inputs: str
    outputs: dict[str, tuple[int, ...] | None]
    made: Made


def _mark(path: Path | str) -> tuple[int, ...] | None:
    """A file's size and times. Any write changes them, and hashing a bundle takes seconds."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _image_id(build: Build, name: str | None) -> str | None:
    return image.id if name and (image := build.engine.find(name)) else None


def _project_state(build: Build) -> str | None:
    """Hash what the smoke test may read of the checkout. None means that it cannot be told."""
    project = build.target.project
    if project is None:
        return ""
    if build.target.smoke:
        return checkout_state(project, ignored=(build.options.out, build.cache.root))
    return import_graph(project).digest()


def _inputs(build: Build, findings: list[Finding], project_state: str | None) -> str:
    lock, options = build.lock, build.options
    since = options.packing and options.packing.since
    inputs = {
        "envbuild": code_digest(),
        "lock": lock,
        "identity": build.identity,
        "target": build.target,
        "findings": findings,
        "options": asdict(options) | {"engine": build.engine.name},
        "sources": [(job.digest, job.env) for job in build.jobs],
        "project": project_state,
        "since": since and _mark(since),
        "images": [_image_id(build, name) for name in (lock.base_image, lock.toolchain.image)],
        "machine": [os.uname().nodename, has_gpu_driver(), chosen_gpus()],
    }
    return key_of(to_jsonable_python(inputs, fallback=repr))


class BuildRecord:
    def __init__(self, build: Build, findings: list[Finding]) -> None:
        self._build, self._project_state = build, _project_state(build)
        self._inputs = _inputs(build, findings, self._project_state)
        out = str(build.options.out.absolute())
        self._path = build.cache.folder(BUILDS) / key_of(out, build.name)

    def recall(self) -> Made | None:
        """The last result, if nothing that went into it or came out of it has changed."""
        try:
            entry = _Entry.model_validate_json(self._path.read_bytes())
        except (OSError, ValidationError):
            return None
        report, layers = entry.made.report, entry.made.image.layers
        stands = (
            entry.inputs == self._inputs
            and self._project_state is not None
            and all(_mark(path) == mark for path, mark in entry.outputs.items())
            and all(self._build.cache.reserve(tars.KIND, one.path.parent.name) for one in layers)
            and report.image_id == _image_id(self._build, report.image)
        )
        return entry.made if stands else None

    def keep(self, made: Made) -> None:
        stem = self._build.options.out / self._build.name
        files = [
            str(report_file(stem)),
            str(report_file(stem, "html")),
            *(f.path for f in made.report.bundle),
        ]
        outputs = {os.path.abspath(file): _mark(file) for file in files}
        entry = _Entry(inputs=self._inputs, outputs=outputs, made=made)
        write_whole(self._path, entry.model_dump_json())
