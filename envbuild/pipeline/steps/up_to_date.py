"""The up-to-date check. A finished build is reused while its inputs have the same content."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from envbuild.core.files import key_of, sha256_of, write_whole
from envbuild.core.report import Finding, Record, Report
from envbuild.core.resources import program_digest
from envbuild.engine.gpus import chosen_gpus, has_gpu_driver
from envbuild.engine.image import Image
from envbuild.pipeline.build import Build, report_file
from envbuild.pipeline.steps.checkout_state import checkout_state
from envbuild.ship.image import tars
from envbuild.source.imports.graph import import_graph
from envbuild.store.place import BUILDS

_READMES = "[Rr][Ee][Aa][Dd][Mm][Ee]*"


@dataclass(frozen=True)
class Made:
    """The result of a build: its report, and its image as layers in the cache."""

    report: Report
    image: Image


class _StoredRecord(Record):
    format: Literal[2] = 2
    # The hash of everything that went into the build.
    inputs: str
    # The stamp of each file that it wrote, by absolute path.
    outputs: dict[str, tuple[int, ...] | None]
    made: Made


class BuildRecord:
    """What the cache remembers of the last build with this name and output folder."""

    def __init__(self, build: Build, findings: list[Finding]) -> None:
        self._build = build
        self._project_state = _project_state(build)
        self._inputs = _hash_inputs(build, findings, self._project_state)
        out = str(build.options.out.absolute())
        self._path = build.cache.folder(BUILDS) / key_of(out, build.name)

    @property
    def has_earlier(self) -> bool:
        """Return whether a build of this name has ever been usable, whatever its inputs were."""
        return self._path.is_file()

    def recall(self) -> Made | None:
        """Return the last result, if nothing that went into it or came out of it has changed."""
        try:
            stored = _StoredRecord.model_validate_json(self._path.read_bytes())
        except (OSError, ValidationError):
            return None
        if stored.inputs != self._inputs or self._project_state is None:
            return None
        return stored.made if self._outputs_are_intact(stored) else None

    def _outputs_are_intact(self, stored: _StoredRecord) -> bool:
        """Return whether the files, the layers and the loaded image are as the build left them."""
        for path, stamp in stored.outputs.items():
            if _file_stamp(path) != stamp:
                return False
        for layer in stored.made.image.layers:
            if not tars.reserve_layer(self._build.cache, layer):
                return False
        report = stored.made.report
        return report.image_id == _image_id(self._build, report.image)

    def keep(self, made: Made) -> None:
        """Remember a result for the next `make`."""
        stem = self._build.options.out / self._build.name
        files = [report_file(stem), report_file(stem, "html")]
        files += [Path(output.path) for output in made.report.bundle]
        outputs = {os.path.abspath(file): _file_stamp(file) for file in files}
        stored = _StoredRecord(inputs=self._inputs, outputs=outputs, made=made)
        write_whole(self._path, stored.model_dump_json())


def _hash_inputs(build: Build, findings: list[Finding], project_state: str | None) -> str:
    """Hash everything that could change a build's outputs or its report."""
    lock, options = build.lock, build.options
    since = options.packing.since if options.packing else None
    inputs = {
        "envbuild": program_digest(),
        "lock": lock,
        "identity": build.identity,
        "target": build.target,
        "findings": findings,
        "options": asdict(options) | {"engine": build.engine.name},
        "sources": [(job.digest, job.env) for job in build.jobs],
        "project": project_state,
        "since": _file_stamp(since) if since else None,
        "images": [_image_id(build, name) for name in (lock.base_image, lock.toolchain.image)],
        "machine": [os.uname().nodename, has_gpu_driver(), chosen_gpus()],
    }
    return key_of(to_jsonable_python(inputs, fallback=repr))


def _project_state(build: Build) -> str | None:
    """Hash what the tests may read of the checkout and data. None means that it cannot be told."""
    project = build.target.project
    if project is None:
        return ""
    target, ignored = build.target, (build.options.out, build.cache.root)
    states = [checkout_state(folder, ignored) for folder in target.data]
    if target.smoke or target.rehearse:
        states.append(checkout_state(project, ignored))
    else:
        states.append(import_graph(project, target.scripts).digest())
        # With no command of the recipe's own, those of the README are rehearsed.
        states += [sha256_of(file) for file in sorted(project.glob(_READMES)) if file.is_file()]
    return None if None in states else key_of(states)


def _file_stamp(path: Path | str) -> tuple[int, ...] | None:
    """Return a file's size and times. Any write changes them, and hashing a bundle is slow."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _image_id(build: Build, name: str | None) -> str | None:
    image = build.engine.find(name) if name else None
    return image.id if image else None
