"""Keep a lock's Debian packages up to date, and renew those that Debian has deleted."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.events import step, warn
from envbuild.lock.io import FORMAT
from envbuild.lock.model import DebianPackage, Lock
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.lock_file import announce_changes, write_lock
from envbuild.solve.plan.locks import Planned, lock_path, plan_with_lock
from envbuild.solve.plan.model import Plan
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader, NotFound

# solve.resolve.debian is imported only where it is needed: an up-to-date `make` does without it.

Result = TypeVar("Result")


def has_own_lock(planned: Planned) -> bool:
    """Return whether locking rewrites the lock that it starts from, instead of making a new one."""
    cell = planned.plan.cell
    return planned.stored is not None and lock_path(cell) == lock_path(cell, writing=True)


def with_latest_debian(lock: Lock, plan: Plan, downloader: Downloader) -> Lock:
    """Replace the Debian packages that `lock` took over from an earlier lock with today's."""
    from envbuild.solve.resolve.debian import DebianSuite, with_latest_nvcc, with_latest_system

    suite = DebianSuite(downloader, lock.platform)
    lock = with_latest_system(lock, suite, plan.apt, Location(str(plan.file)))
    return with_latest_nvcc(lock, suite)


def renewing_debian(build: Callable[[Request], Result], request: Request) -> Result:
    """Run `build`. If it needs a file that Debian has deleted, renew the lock and run it again."""
    try:
        return build(request)
    except NotFound as error:
        # If there was no current lock, `build` has just written one.
        planned = request.planned if request.planned.lock else plan_with_lock(request.plan.cell)
        missing = _debian_package_with(error.sha256, planned.lock)
        if planned.lock is None or missing is None:
            raise
        renewed = _renewed_lock(planned.lock, missing, planned.plan)
        if renewed is None:
            raise
    cause = f"Debian has replaced {missing.file}, and no server gives it any more"
    if request.locked:
        raise EnvbuildError(
            f"{cause}; --locked forbids renewing the lock",
            f"Run `envbuild lock {request.argument}` or build once without --locked, and keep the "
            "new lock. To build from the old one, set ENVBUILD_DEBIAN_SNAPSHOT to a snapshot "
            "service that you can reach.",
            Location(str(lock_path(planned.plan.cell))),
        )
    warn(f"{cause}. {_save(renewed, planned)}")
    # The compilers' files may turn out to be gone as well.
    return renewing_debian(build, replace(request, planned=replace(planned, stored=renewed)))


def _debian_files(lock: Lock) -> tuple[DebianPackage, ...]:
    qemu = [lock.cross.qemu] if lock.cross else []
    return (*lock.base, *lock.apt, *lock.toolchain.debian, *qemu)


def _debian_package_with(sha256: str, lock: Lock | None) -> DebianPackage | None:
    for package in _debian_files(lock) if lock else ():
        if package.sha256 == sha256:
            return package
    return None


def _renewed_lock(lock: Lock, missing: DebianPackage, plan: Plan) -> Lock | None:
    """Return the lock without `missing`, if Debian's signed index shows that it was replaced.

    The system and nvcc are renewed apart, because only a new nvcc recompiles the wheels.
    """
    from envbuild.solve.resolve.debian import DebianSuite, with_latest_nvcc, with_latest_system

    try:
        with step("ask Debian"), open_cache() as cache:
            suite = DebianSuite(Downloader(cache), lock.platform)
            if suite.is_older_than(missing, lock.debian_time):
                return None
            if missing in lock.toolchain.debian:
                renewed = with_latest_nvcc(lock, suite)
            else:
                renewed = with_latest_system(lock, suite, plan.apt, Location(str(plan.file)))
    except InputError:
        raise
    except EnvbuildError:
        return None  # the mirror cannot be reached, which the download's own error says
    for package in _debian_files(renewed):
        if (package.folder, package.file) == (missing.folder, missing.file):
            return None
    return renewed.model_copy(update={"format": FORMAT})


def _save(renewed: Lock, planned: Planned) -> str:
    """Write the lock if its folder allows it, and return a sentence that says what happened."""
    path = lock_path(planned.plan.cell, writing=True)
    try:
        write_lock(path, renewed)
    except OSError as error:
        return (
            f"This build takes today's Debian packages, but {path} cannot be written "
            f"({error.strerror}). `envbuild run` needs that lock: have its owner run "
            "`envbuild lock`, or copy the recipe and its lock to a folder of your own."
        )
    announce_changes(planned.plan.name, planned.stored, renewed)
    return f"{path} now has today's Debian packages, and is otherwise unchanged."
