"""Report what the files ask of the machine that they will run on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from envbuild.core.platform import Platform
from envbuild.core.report import Finding
from envbuild.knowledge.compat.gpus import Gpu
from envbuild.knowledge.compat.versions import numbers
from envbuild.verify.audit.environment import dotted, newest_symbol_version
from envbuild.verify.audit.judge.libraries import glibc_needed, is_unchecked
from envbuild.verify.audit.judge.session import AuditSession
from envbuild.verify.audit.model import AuditTarget
from envbuild.verify.audit.rules import rules

_GRAPHICS = ("libGL.so.1", "libEGL.so.1", "libGLX.so.0", "libOpenGL.so.0")


def unchecked_needs(session: AuditSession) -> Iterator[Finding]:
    """Say what is expected of the system and of other packages, where those are out of sight."""
    environment = session.environment
    binaries = []
    for entry in session.entries:
        if not entry.is_optional:
            binaries += entry.load.added
    # By library, the symbol versions that are needed of it.
    unchecked: defaultdict[str, set[str]] = defaultdict(set)
    for loaded in binaries:
        for name, library in loaded.needs.items():
            if not library and not rules().is_driver(name) and is_unchecked(name, environment):
                unchecked[name].update(loaded.binary.versions_needed.get(name, ()))
    needs = []
    if "libc.so.6" in unchecked and (glibc := max(glibc_needed(loaded) for loaded in binaries)):
        needs.append(f"glibc {dotted(glibc)}")
    if version := newest_symbol_version("GLIBCXX", unchecked.get("libstdc++.so.6", ())):
        needs.append(f"a libstdc++ with GLIBCXX_{dotted(version)}")
    needs += sorted(name for name in unchecked if not rules().is_system(name))
    if needs:
        cause = f"needed from elsewhere, and so unchecked: {', '.join(needs)}"
        yield Finding(code="unchecked", severity="note", cause=cause)


def gpus_of_other_machines(session: AuditSession, gpus: Sequence[Gpu]) -> Iterator[Finding]:
    """Yield an error for each GPU that is found only beside ARM, if the binaries are for x86-64."""
    if session.environment.platform is Platform.AARCH64 or not session.entries:
        return
    for gpu in gpus:
        if gpu.arm:
            cause = f"{gpu} comes with an ARM processor, and these files are for x86-64"
            fix = f"Build them with `platform: {Platform.AARCH64}`."
            yield Finding(
                code="gpu-needs-arm", severity="error", cause=cause, fix=fix, gpu=gpu.name
            )


def host_graphics(session: AuditSession, target: AuditTarget) -> Iterator[Finding]:
    """Warn if a runtime may bring the host's libGL into an image whose glibc is too old for it."""
    environment = session.environment
    if not (target.glibc and environment.glibc and numbers(target.glibc)[:2] > environment.glibc):
        return
    for path, entry in session.loaded.items():
        binary = environment.tree.binary(path)
        graphics = [name for name in binary.needed if name in _GRAPHICS]
        if graphics and not entry.is_optional and environment.is_own(path):
            yield Finding(
                code="host-gl-newer",
                severity="warning",
                cause=f"it loads {graphics[0]}, which `apptainer --nv` replaces with the host's; "
                f"that may need glibc {target.glibc}; the image has {dotted(environment.glibc)}",
                fix="Put the image's library folder first in LD_LIBRARY_PATH, or use a newer base.",
                file=environment.shown(path),
                package=entry.package,
            )
            return
