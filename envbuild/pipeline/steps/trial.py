"""Try the project's imports before anything is compiled.

A trial may be thrown away, so it loads no image and writes no bundle. It links to the unpacked
layers, which the real build needs anyway, and runs the probe there in the host's sandbox.
"""

import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from envbuild import __version__
from envbuild.core.report import Check
from envbuild.engine.confinement import find_confinement, mounts_read_only
from envbuild.engine.host import HostSandbox
from envbuild.engine.image import VERSION_LABEL, Image
from envbuild.engine.protocol import SharedFolders
from envbuild.engine.sandbox import PREFIX, Sandbox
from envbuild.engine.unpacking import unpack_layers
from envbuild.lock.model import File
from envbuild.pipeline.build import Build, image_name
from envbuild.pipeline.steps.environment import Uncompiled
from envbuild.ship.bundle.inside.libraries import load_error
from envbuild.ship.image.assemble import variables
from envbuild.source.packaging.job import Job
from envbuild.verify.smoke.files import probe_files
from envbuild.verify.smoke.project import excusing
from envbuild.verify.smoke.runner import EMULATED_TIMEOUT, run_smoke

_BUILD_SCRIPTS = ("setup.py", "setup.cfg", "pyproject.toml", "CMakeLists.txt", "meson.build")


@dataclass(frozen=True)
class TrialEnvironment:
    """An environment without its compiled packages, in a sandbox."""

    build: Build
    sandbox: Sandbox
    # The one folder that the sandbox can write to.
    work: Path
    project: Path

    def run_probe(self, first_on_path: Path | None = None) -> tuple[Check, ...]:
        """Import the ready-made packages, and what the project's scripts import.

        `first_on_path` is a folder in `work` whose modules hide the installed ones.
        """
        lock, target, sandbox = self.build.lock, self.build.target, self.sandbox
        built = {job.name for job in self.build.jobs}
        files = probe_files(
            imports={name: modules for name, modules in lock.imports.items() if name not in built},
            cuda=lock.torch.cuda,
            commands=(),
            checks={},
            gpu_modules=lock.gpu_modules,
            scripts=target.scripts,
        )
        # The project's code has written here, so each run gets a folder that it has not seen.
        folder = Path(tempfile.mkdtemp(dir=self.work))
        _write_files(folder, files)
        options = ["--only=import", "--only=project", "--skip-gpu=the trial uses no GPU"]
        options += ["--project", sandbox.seen(self.project), "--trust-project"]
        env = {**lock.variables, **target.variables, "PYTHONDONTWRITEBYTECODE": "1"}
        if first_on_path:
            folders = (sandbox.seen(first_on_path), env.get("PYTHONPATH"))
            env["PYTHONPATH"] = ":".join(filter(None, folders))
        if self.build.is_across:
            options.append(EMULATED_TIMEOUT)
        log = self.build.cache.folder("logs") / f"{self.build.name}-imports.log"
        log.write_bytes(b"")
        checks = run_smoke(sandbox, sandbox.seen(folder), self.work, log, options=options, env=env)
        return tuple(excusing(check, target.without) for check in checks)


def has_room(uncompiled: Uncompiled) -> bool:
    """Return whether the disk can hold a copy of the layers and as much again, if one is needed."""
    if mounts_read_only():
        return True
    layers = [*uncompiled.layers.packages(core=True), *uncompiled.layers.packages(core=False)]
    free = shutil.disk_usage(uncompiled.build.cache.staging).free
    return free > 2 * sum(layer.size for layer in layers)


@contextmanager
def open_trial(
    uncompiled: Uncompiled, project: Path, built: Sequence[File] = ()
) -> Iterator[TrialEnvironment]:
    """Yield the environment of the ready-made packages, and of the `built` wheels."""
    build, maker = uncompiled.build, uncompiled.layers
    packages = [*maker.packages(core=True), *maker.packages(core=False), *maker.built(built)]
    with build.cache.scratch("trial") as scratch:
        work = scratch / "work"
        work.mkdir()
        sandbox: Sandbox
        if find_confinement() or not build.engine.holds_images:
            prefix = scratch / "root" / PREFIX[1:]
            unpack_layers(packages, scratch / "root", may_link=mounts_read_only())
            unpack_layers(maker.apt(), scratch / "apt")
            _supply_libraries(build, scratch / "apt", prefix)
            sandbox = HostSandbox(prefix, read_only=[project], emulator=build.emulator)
        else:  # only Docker can confine the project's code here
            layers = (maker.base(), *maker.apt(), *packages)
            tag = image_name(build.name, "draft")
            image = Image(tag, layers, variables(None), {VERSION_LABEL: __version__})
            shared = SharedFolders({work: "/envbuild/work"}, {project: "/envbuild/project"})
            sandbox = build.engine.open_layers(image, shared, scratch)
        yield TrialEnvironment(build, sandbox, work, project)


def _supply_libraries(build: Build, apt: Path, prefix: Path) -> None:
    """Give Python those libraries of `apt:` that this machine lacks, as a bundle's install does.

    Without them OpenCV would not import on a server, and other releases would be tried in vain.
    """
    for path in sorted(apt.glob(f"usr/lib/{build.lock.platform.multiarch}/*.so*")):
        library, link = path.resolve(), prefix / "lib" / path.name
        # An absolute link leads out of the layer, to one of this machine's own files.
        if not (library.is_file() and library.is_relative_to(apt.resolve())):
            continue
        is_lacking = build.is_across or load_error(prefix / "bin/python", path.name)
        if is_lacking and not os.path.lexists(link):
            os.link(library, link)


def _write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def names_still_to_come(build: Build) -> set[str]:
    """Return every name that a module of the packages to build could have.

    It has far too many, on purpose: a module that is not among them is certainly missing.
    """
    names = set()
    for job in build.jobs:
        names.add(job.name.replace("-", "_"))
        for module in build.lock.imports.get(job.name, ()):
            names.update(module.split("."))
        with build.cache.scratch("sources") as scratch:
            names |= _names_in_source(job, scratch / "source")
    return names


def _names_in_source(job: Job, copy: Path) -> set[str]:
    """Return the names of a source's files and folders, and the words of its build scripts."""
    if job.is_wheel:
        with zipfile.ZipFile(job.origin) as wheel:
            return set(re.findall(r"\w+", " ".join(wheel.namelist())))
    names = set()
    job.stage(copy)
    for path in copy.rglob("*"):
        names.add(path.name.partition(".")[0])
        if path.name in _BUILD_SCRIPTS and path.is_file():
            names.update(re.findall(r"\w+", path.read_text(errors="replace")))
    return names
