"""Give a wheel for each source package: from the cache, from the user, or newly built."""

import threading
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from dataclasses import replace
from functools import partial
from graphlib import CycleError, TopologicalSorter
from itertools import takewhile
from pathlib import Path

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
from envbuild.core.events import step
from envbuild.core.files import remove_tree
from envbuild.core.parallel import cores, free_memory, run_all
from envbuild.engine.confinement import NO_SANDBOX, NO_SANDBOX_FIX
from envbuild.engine.image import MARK, Image, Layer
from envbuild.engine.protocol import Shared
from envbuild.pipeline.build import Build, image_name
from envbuild.pipeline.steps.audit import require_working_wheel
from envbuild.ship.image.assemble import variables
from envbuild.source.packaging.job import Job
from envbuild.source.packaging.wheel_metadata import read_metadata
from envbuild.source.packaging.wheel_tags import best_wheel
from envbuild.store.addresses import index_file

# Seconds. Layers that are in the cache all come before the first look.
_LOOK_EVERY = 1


def _in_build_order(sources: list[Job]) -> list[Job]:
    named = {job.name: job for job in sources}
    needs = {job.name: job.source.build_after for job in sources}
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        circle = error.args[1][1:]
        cause = f"{' and '.join(circle)} each need the other for their build"
        raise InputError(cause, "Correct `build_requires`.", named[circle[0]].where) from None
    return [named[name] for name in order if name in named]


class Compiling:
    """Finds out early what must be built, so that an impossible build costs no download."""

    def __init__(self, build: Build, work: Path) -> None:
        self._build, self._lock, self._work = build, build.lock, work
        self._one_thread = threading.Lock()
        self._given = [job for job in build.jobs if job.is_wheel]
        for job in self._given:
            self._check_given(job)
        sources = [job for job in build.jobs if not job.is_wheel]
        self._key = compilers_key(build.lock, self._toolchain_image() if sources else None)
        sources, self._keys = _in_build_order(sources), dict[str, str]()
        for job in sources:
            first = [self._keys.get(one.name) or one.digest for one in self._built_first(job)]
            self._keys[job.name] = wheel_key(
                job, build.lock, self._key, build.target.architectures, first
            )
        self._pending = [
            self._stage(job)
            for job in sources
            if not build.cache.reserve(KIND, self._keys[job.name])
        ]
        self._require_nvcc()
        self._require_sandbox()

    @property
    def needs_toolchain(self) -> bool:
        return any(staged.project.compiles for staged in self._pending)

    def _stage(self, job: Job) -> Staged:
        lock = self._lock
        staged = stage(job, lock, self._work / job.name)
        is_optional = job.source.kind == "shipped" and job.name not in lock.device_code
        return without_kernels(staged) if is_optional and not lock.toolchain.nvcc else staged

    def _built_first(self, job: Job) -> list[Job]:
        return [one for one in self._build.jobs if one.name in job.source.build_after]

    def _wheel_of(self, job: Job) -> Path:
        if job.is_wheel:
            return job.origin
        return next((self._build.cache.root / KIND / self._keys[job.name]).glob("*.whl"))

    def _toolchain_image(self) -> str | None:
        if not (name := self._lock.toolchain.image):
            return None
        if found := self._build.engine.find(name):
            return found.id
        fix = f"Start Docker, and get the image with `docker pull {name}` or `docker load`."
        raise EnvbuildError(f"the toolchain image {name} is not at hand", fix)

    def _check_given(self, job: Job) -> None:
        where, lock = Location(str(job.origin)), self._lock
        if (name := read_metadata(job.origin).name) != job.name:
            raise InputError(
                f"this is a wheel of {name}, not of {job.name}", "Name its own.", where
            )
        if not best_wheel([job.origin.name], lock.python, lock.glibc):
            python = lock.python.rpartition(".")[0]
            cause = f"it is not for Python {python} on Linux with glibc {lock.glibc}"
            raise InputError(cause, "Give a wheel that is, or the package's source.", where)

    def _wants_cuda(self, job: Job) -> bool:
        return bool(self._lock.torch.cuda) and job.env.get("FORCE_CUDA") != "0"

    def _require_nvcc(self) -> None:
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
        if foreign and not self._build.engine.may_run_foreign_code():
            cause = f"building {foreign[0].name} runs its code, and {NO_SANDBOX}"
            raise EnvbuildError(cause, f"Start Docker. Or: {NO_SANDBOX_FIX}", foreign[0].where)

    def toolchain(self, micromamba: Path) -> Path | None:
        if not self.needs_toolchain:
            return None
        return unpack_toolchain(self._lock, self._build.downloader, micromamba)

    def _core_image(self, layers: Sequence[Layer]) -> Image:
        """The image to compile in. The finished image later reuses its name and its layers."""
        own, tag = self._lock.toolchain.image, image_name(self._build.name, "draft")
        return Image(tag, tuple(layers[bool(own) :]), variables(None), {MARK: __version__}, own)

    def preload(self, coming: Sequence[Future[Layer]]) -> None:
        """Load the bottom layers while the upper ones are still being made, to save time."""
        loaded = 0
        while self._pending and not self._lock.toolchain.image:
            done, waiting = wait(coming, _LOOK_EVERY, FIRST_EXCEPTION)
            if not waiting or any(future.exception() for future in done):
                return
            ready = [future.result() for future in takewhile(done.__contains__, coming)]
            if len(ready) > loaded:
                self._build.engine.load(self._core_image(ready))
                loaded = len(ready)

    def wheels(self, core: Sequence[Layer], toolchain: Path | None) -> dict[str, Path]:
        """Each package's wheel, by its name in the recipe.

        `core` is the layers of the base, Python, torch and NumPy.
        """
        for job in self._given:
            self._audit(job, job.origin, core, expects_cuda=False)
        if self._pending:
            with step("prepare to compile"):
                compilers = self._open(core, toolchain)
            self._compile_all(compilers, core)
        for job in self._build.jobs:
            review_wheel(job, self._wheel_of(job))
        return {job.name: self._wheel_of(job) for job in self._build.jobs}

    def _compile_all(self, compilers: Compilers, core: Sequence[Layer]) -> None:
        alone, slots = self._pending, jobs(cores(), free_memory())
        together = [staged for staged in alone if self._can_share(staged.job)]
        if min(len(together), slots) > 1:
            keep = partial(self._keep, replace(compilers, slots=slots), core)
            run_all(keep, together, slots, on_failure=compilers.sandbox.stop)
            alone = [staged for staged in alone if staged not in together]
        for staged in alone:
            self._keep(compilers, core, staged)

    def _can_share(self, job: Job) -> bool:
        """Whether it can be built beside others. An image's nvcc would not wait for its turn."""
        sets_own_jobs = job.source.job_memory or "MAX_JOBS" in job.env
        return not (sets_own_jobs or job.source.build_after or self._lock.toolchain.image)

    def _keep(self, compilers: Compilers, core: Sequence[Layer], staged: Staged) -> None:
        with step(f"compile {staged.job.name}"):
            make = partial(self._compile, staged, compilers, core)
            self._build.cache.entry(KIND, self._keys[staged.job.name], make)

    def _open(self, core: Sequence[Layer], toolchain: Path | None) -> Compilers:
        build, work = self._build, self._work
        objects = build.cache.folder("objects")
        writable = {work: "/envbuild/work", objects: "/objects"}
        shared = Shared(writable, {toolchain: MOUNT} if toolchain else {})
        sandbox = build.engine.open_layers(self._core_image(core), shared, work.parent)
        return Compilers(sandbox, work, objects, toolchain, self._key, build.target.architectures)

    def _compile(
        self, staged: Staged, compilers: Compilers, core: Sequence[Layer], entry: Path
    ) -> None:
        job, lock = staged.job, self._lock
        files = (index_file(file, lock.python) for file in job.source.build_with)
        with self._one_thread:
            needs = list(self._build.downloader.fetch_all(files).values())
        needs += map(self._wheel_of, self._built_first(job))
        log = self._build.cache.folder("logs") / f"{job.name}-{self._keys[job.name][:12]}.log"
        wheel = build_wheel(staged, lock, compilers, needs, log)
        self._audit(job, wheel, core, expects_cuda=should_hold_device_code(wheel, staged.project))
        wheel.rename(entry / wheel.name)
        remove_tree(staged.folder)

    def _audit(self, job: Job, wheel: Path, core: Sequence[Layer], *, expects_cuda: bool) -> None:
        expects_cuda = self._wants_cuda(job) and (
            expects_cuda or job.name in self._lock.device_code
        )
        with self._one_thread:
            require_working_wheel(self._build, job, wheel, core, expects_cuda=expects_cuda)
