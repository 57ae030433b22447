"""Give a wheel for each source package: from the user, the cache or a store, or newly built."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING

from envbuild import __version__
from envbuild.build.toolchain.unpack import MOUNT, unpack_toolchain
from envbuild.build.toolchain.variables import Compilers, compilers_key, jobs
from envbuild.build.wheels.build import (
    KIND,
    Staged,
    build_wheel,
    should_hold_device_code,
    stage,
    wheel_key,
    without_kernels,
)
from envbuild.build.wheels.notes import review_wheel
from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.events import note, report_finding, step
from envbuild.core.files import remove_tree
from envbuild.core.parallel import cores, free_memory, run_all
from envbuild.core.platform import this_platform
from envbuild.core.report import Finding
from envbuild.engine.confinement import NO_SANDBOX, NO_SANDBOX_FIX
from envbuild.engine.image import VERSION_LABEL, Image, Layer
from envbuild.engine.protocol import SharedFolders
from envbuild.lock.cross import locked_for_another_builder
from envbuild.pipeline.build import Build, image_name
from envbuild.pipeline.steps.audit import require_working_wheel
from envbuild.pipeline.steps.shared_wheels import STORES, take_from_stores
from envbuild.ship.image.assemble import variables
from envbuild.source.packaging.job import Job
from envbuild.source.packaging.wheel_metadata import read_metadata
from envbuild.source.packaging.wheel_tags import best_wheel
from envbuild.store.addresses import index_file
from envbuild.store.cache import Cache

if TYPE_CHECKING:
    from envbuild.ship.wheel_stores.taking import Taken

# Lies in the cache beside a wheel that came from a store, and says who signed it.
_ORIGIN = "origin.json"


class Compiling:
    """This turns a build's jobs into wheels.

    Creating it finds out what must be built, so that an impossible build costs no download. Once
    the files are there, call `toolchain`, and then `wheels`.

    The "core" layers, in which packages are compiled, hold the base, Python, torch and NumPy.
    """

    def __init__(self, build: Build, work: Path) -> None:
        self._build = build
        self._lock = build.lock
        self._work = work
        # Packages are compiled in threads, which take turns to download and to audit.
        self._one_at_a_time = threading.Lock()

        self._given_wheels = [job for job in build.jobs if job.is_wheel]
        for job in self._given_wheels:
            self._check_given_wheel(job)

        self._compilers_key = _compilers_key(build)
        self._wheel_keys = wheel_keys(build)
        missing: dict[str, Staged] = {}
        for job in _in_build_order(build.jobs):
            if not build.cache.reserve(KIND, self._wheel_keys[job.name]):
                missing[job.name] = self._stage(job)
        missing_keys = {name: self._wheel_keys[name] for name in missing}
        taken = take_from_stores(build, missing_keys, work.with_name("taken"))
        self._taken = [(missing[name], wheel) for name, wheel in taken.items()]
        self._pending = [staged for name, staged in missing.items() if name not in taken]
        if self.needs_toolchain and self._lock.builder is not this_platform():
            raise locked_for_another_builder(self._lock)
        self._require_nvcc()
        self._require_sandbox()

    @property
    def needs_toolchain(self) -> bool:
        return any(staged.project.compiles for staged in self._pending)

    @property
    def needs_core(self) -> bool:
        """Return whether a wheel is to be built or audited, for which `wheels` needs the layers."""
        return bool(self._pending or self._taken or self._given_wheels)

    def toolchain(self, micromamba: Path) -> Path | None:
        """Unpack the compilers if a package needs them, and return their folder."""
        if not self.needs_toolchain:
            return None
        return unpack_toolchain(self._lock, self._build.downloader, micromamba)

    def wheels(self, core: Sequence[Layer], toolchain: Path | None) -> dict[str, Path]:
        """Build what the cache lacks, and return each package's wheel by its name in the recipe."""
        for job in self._given_wheels:
            self._audit(job, job.origin, core, expects_cuda=False)
        for staged, taken in self._taken:
            admit = partial(self._admit, staged, taken, core)
            self._build.cache.entry(KIND, self._wheel_keys[staged.job.name], admit)
        if self._pending:
            with step("prepare to compile"):
                compilers = self._open_sandbox(core, toolchain)
            self._compile_all(compilers, core)
        for job in self._build.jobs:
            review_wheel(job, self._wheel_of(job))
            self._report_origin(job)
        return {job.name: self._wheel_of(job) for job in self._build.jobs}

    # Before anything is downloaded

    def _check_given_wheel(self, job: Job) -> None:
        """Refuse a user's wheel that is of another package, or for another Python or system."""
        where, lock = Location(str(job.origin)), self._lock
        own_name = read_metadata(job.origin).name
        if own_name != job.name:
            cause = f"this is a wheel of {own_name}, not of {job.name}"
            raise InputError(cause, "Name its own.", where)
        if not best_wheel([job.origin.name], lock.python, lock.glibc, lock.platform):
            python = lock.python.rpartition(".")[0]
            system = f"Linux {lock.platform.label} with glibc {lock.glibc}"
            cause = f"it is not for Python {python} on {system}"
            raise InputError(cause, "Give a wheel that is, or the package's source.", where)

    def _stage(self, job: Job) -> Staged:
        """Copy a source to where it is built. With no nvcc, envbuild's own do without kernels."""
        staged = stage(job, self._lock, self._work / job.name)
        has_fallback = job.source.kind == "shipped" and job.name not in self._lock.device_code
        if has_fallback and not self._lock.toolchain.nvcc:
            return without_kernels(staged)
        return staged

    def _wants_cuda(self, job: Job) -> bool:
        return bool(self._lock.torch.cuda) and job.env.get("FORCE_CUDA") != "0"

    def _require_nvcc(self) -> None:
        """Refuse to build CUDA code if neither the lock nor a toolchain image has nvcc."""
        if self._lock.toolchain.nvcc or self._lock.toolchain.image:
            return
        for staged in self._pending:
            if staged.project.has_cuda and self._wants_cuda(staged.job):
                name, cuda = staged.job.name, self._lock.torch.cuda
                raise EnvbuildError(
                    f"{name} has CUDA code, and no channel offers an nvcc for CUDA {cuda}",
                    f"Add `toolchain: IMAGE` to the recipe, naming an image that has nvcc {cuda} "
                    f"and g++. Or leave it out with --without {name}.",
                    staged.job.where,
                )

    def _require_sandbox(self) -> None:
        """Refuse to run a setup.py with the user's rights, unless it is envbuild's own."""
        foreign = [staged.job for staged in self._pending if staged.job.source.kind != "shipped"]
        if foreign and not self._build.runner.may_run_foreign_code():
            cause = f"building {foreign[0].name} runs its code, and {NO_SANDBOX}"
            fix = NO_SANDBOX_FIX if self._build.is_across else f"Start Docker. Or: {NO_SANDBOX_FIX}"
            raise EnvbuildError(cause, fix, foreign[0].where)

    # Wheels from a store

    def _admit(self, staged: Staged, taken: "Taken", core: Sequence[Layer], entry: Path) -> None:
        """Audit a store's wheel as if it were built here, and move it into the cache's `entry`."""
        job = staged.job
        expects_cuda = should_hold_device_code(taken.wheel, staged.project)
        try:
            self._audit(job, taken.wheel, core, expects_cuda=expects_cuda)
        except EnvbuildError as error:
            fix = f"{error.fix} It came from {taken.store}. Unset {STORES} to compile it here."
            raise EnvbuildError(error.cause, fix.lstrip(), error.where) from None
        cause = f"{job.name} was not compiled here: {taken.signer} signed it in {taken.store}"
        origin = Finding(code="wheel-from-store", severity="note", cause=cause, package=job.name)
        (entry / _ORIGIN).write_text(origin.model_dump_json())
        taken.wheel.rename(entry / taken.wheel.name)
        remove_tree(staged.folder)
        note(cause)

    def _report_origin(self, job: Job) -> None:
        """Say in the report who signed a wheel, if it came from a store in this run or earlier."""
        origin = self._wheel_of(job).with_name(_ORIGIN)
        if not job.is_wheel and origin.exists():
            report_finding(Finding.model_validate_json(origin.read_bytes()))

    # Compiling

    def _core_image(self, layers: Sequence[Layer]) -> Image:
        """Return the image to compile in. The finished image later takes its name."""
        toolchain_image = self._lock.toolchain.image
        if toolchain_image:  # it takes the place of the base, which is the first layer
            layers = layers[1:]
        tag = image_name(self._build.name, "draft")
        return Image(
            tag, tuple(layers), variables(None), {VERSION_LABEL: __version__}, toolchain_image
        )

    def _open_sandbox(self, core: Sequence[Layer], toolchain: Path | None) -> Compilers:
        build, work = self._build, self._work
        objects = build.cache.folder("objects")
        writable = {work: "/envbuild/work", objects: "/objects"}
        read_only = {toolchain: MOUNT} if toolchain else {}
        image = self._core_image(core)
        sandbox = build.runner.open_layers(image, SharedFolders(writable, read_only), work.parent)
        architectures = build.target.architectures
        return Compilers(
            sandbox,
            work,
            objects,
            toolchain,
            self._compilers_key,
            architectures,
            emulator=build.emulator,
        )

    def _compile_all(self, compilers: Compilers, core: Sequence[Layer]) -> None:
        """Build side by side the packages that allow it, and then the others in their order."""
        slots = jobs(cores(), free_memory())
        in_parallel = [staged for staged in self._pending if self._can_share_cores(staged.job)]
        if len(in_parallel) > 1 and slots > 1:
            compile_one = partial(self._compile_into_cache, replace(compilers, slots=slots), core)
            run_all(compile_one, in_parallel, slots, on_failure=compilers.sandbox.stop)
        else:
            in_parallel = []
        for staged in self._pending:
            if staged not in in_parallel:
                self._compile_into_cache(compilers, core, staged)

    def _can_share_cores(self, job: Job) -> bool:
        """Return whether it can be built beside others. An image's nvcc would not wait its turn."""
        sets_own_jobs = job.source.job_memory or "MAX_JOBS" in job.env
        return not (sets_own_jobs or job.source.build_after or self._lock.toolchain.image)

    def _compile_into_cache(
        self, compilers: Compilers, core: Sequence[Layer], staged: Staged
    ) -> None:
        with step(f"compile {staged.job.name}"):
            fill_entry = partial(self._compile, staged, compilers, core)
            self._build.cache.entry(KIND, self._wheel_keys[staged.job.name], fill_entry)

    def _compile(
        self, staged: Staged, compilers: Compilers, core: Sequence[Layer], entry: Path
    ) -> None:
        """Build and audit one wheel, and move it into the cache's folder `entry`."""
        job, lock = staged.job, self._lock
        files = [index_file(file, lock.python) for file in job.source.build_with]
        with self._one_at_a_time:
            build_requirements = list(self._build.downloader.fetch_all(files).values())
        build_requirements += [self._wheel_of(needed) for needed in _needed_by(job, self._build)]
        log = self._build.cache.folder("logs") / f"{job.name}-{self._wheel_keys[job.name][:12]}.log"
        wheel = build_wheel(staged, lock, compilers, build_requirements, log)
        self._audit(job, wheel, core, expects_cuda=should_hold_device_code(wheel, staged.project))
        wheel.rename(entry / wheel.name)
        remove_tree(staged.folder)

    def _audit(self, job: Job, wheel: Path, core: Sequence[Layer], *, expects_cuda: bool) -> None:
        has_kernels = expects_cuda or job.name in self._lock.device_code
        expects_cuda = has_kernels and self._wants_cuda(job)
        with self._one_at_a_time:
            require_working_wheel(self._build, job, wheel, core, expects_cuda=expects_cuda)

    def _wheel_of(self, job: Job) -> Path:
        if job.is_wheel:
            return job.origin
        return cached_wheel(self._build.cache, self._wheel_keys[job.name])


def wheel_keys(build: Build) -> dict[str, str]:
    """Return the key of each wheel to compile, by package, in the order of their builds.

    A key covers the wheels that its build needs, and nothing of this machine or its user.
    """
    compilers, architectures = _compilers_key(build), build.target.architectures
    keys: dict[str, str] = {}
    for job in _in_build_order(build.jobs):
        needs = [keys.get(needed.name) or needed.digest for needed in _needed_by(job, build)]
        keys[job.name] = wheel_key(job, build.lock, compilers, architectures, needs)
    return keys


def cached_wheel(cache: Cache, key: str) -> Path:
    """Return the wheel in an entry that the cache is known to hold."""
    return next((cache.root / KIND / key).glob("*.whl"))


def _compilers_key(build: Build) -> str:
    """Hash the compilers: those of the lock, or the image that the recipe names as toolchain."""
    name = build.lock.toolchain.image
    if not name or all(job.is_wheel for job in build.jobs):
        return compilers_key(build.lock, None)
    image = build.engine.find(name)
    if not image:
        fix = f"Start Docker, and get the image with `docker pull {name}` or `docker load`."
        raise EnvbuildError(f"the toolchain image {name} is not at hand", fix)
    return compilers_key(build.lock, image.id)


def _needed_by(job: Job, build: Build) -> list[Job]:
    """List the recipe's own packages that must be installed for this one's build."""
    return [needed for needed in build.jobs if needed.name in job.source.build_after]


def _in_build_order(all_jobs: Sequence[Job]) -> list[Job]:
    """List the jobs that need compiling, each after those that its build needs."""
    sources = [job for job in all_jobs if not job.is_wheel]
    by_name = {job.name: job for job in sources}
    needs = {job.name: job.source.build_after for job in sources}
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle = error.args[1][1:]
        cause = f"{' and '.join(cycle)} each need the other for their build"
        raise InputError(cause, "Correct `build_requires`.", by_name[cycle[0]].where) from None
    return [by_name[name] for name in order if name in by_name]
