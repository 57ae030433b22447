"""Tell whether this machine builds a lock natively, or across for another processor."""

from envbuild.core.errors import EnvbuildError
from envbuild.core.platform import Platform, this_platform
from envbuild.lock.model import CrossTools, Lock


def require_buildable(platform: Platform) -> None:
    """Refuse x86-64 on an ARM machine: NVIDIA has no compiler for that direction."""
    if platform is Platform.X86_64 and this_platform() is Platform.AARCH64:
        cause = "this environment is for x86-64, which an ARM machine cannot build for"
        fix = f"Build it on x86-64. For this machine, write `platform: {Platform.AARCH64}`."
        raise EnvbuildError(cause, fix)


def cross_tools(lock: Lock) -> CrossTools | None:
    """Return the programs with which this machine builds across, or None if it needs none."""
    if lock.platform is this_platform():
        return None
    require_buildable(lock.platform)
    if lock.cross is None:
        raise locked_for_another_builder(lock)
    return lock.cross


def locked_for_another_builder(lock: Lock) -> EnvbuildError:
    """Return the error for a lock whose compilers do not run on this machine."""
    cause = (
        f"the lock's tools run on {lock.builder.label}, and this machine is {this_platform().label}"
    )
    fix = "Run `envbuild lock RECIPE` here. That keeps the environment's packages."
    return EnvbuildError(cause, fix)
