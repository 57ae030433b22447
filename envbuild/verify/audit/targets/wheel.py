"""Open a wheel, alone or as if it were installed in an environment."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from envbuild.binaries.archives import list_wheel, reading
from envbuild.binaries.file_range import FileRange
from envbuild.core.report import Finding
from envbuild.verify.audit.environment import AuditedEnvironment, platform_of_wheels
from envbuild.verify.audit.judge.session import AuditSession, python_of
from envbuild.verify.audit.tree import FileTree

_SITE = "/site-packages"


def empty_environment(wheel: Path) -> AuditedEnvironment:
    """Return an environment with nothing in it, for a wheel that is judged alone."""
    return AuditedEnvironment(
        FileTree(), (_SITE,), prefix=_SITE, platform=platform_of_wheels([wheel.name])
    )


def install(wheel: Path, environment: AuditedEnvironment, scratch: Path) -> AuditSession:
    """Lay the wheel over the environment's tree. Only its own binaries are then judged."""
    with reading(str(wheel)), wheel.open("rb") as file:
        listing = list_wheel(FileRange.of(file), scratch)
    site = environment.site_packages
    subject = environment.tree.place(listing, site)
    # A new environment, because the old one remembers what its tree held.
    environment = replace(environment, prefix=site)
    is_torch = environment.torch is not None and environment.torch.module in subject
    return AuditSession(environment, None if is_torch else sorted(subject))


def tag_findings(wheel: Path, session: AuditSession) -> Iterator[Finding]:
    """Warn of a wheel whose name promises more Pythons than it has modules for.

    pip trusts the name, and installs the wheel where its binaries cannot load.
    """
    try:
        _, _, _, tags = parse_wheel_filename(wheel.name)
    except InvalidWheelFilename:
        return
    # By Python version, one of the modules for it.
    built_for = {}
    for path in session.subject:
        if version := python_of(path):
            built_for[version] = path
    promised = {_python_of_tag(tag) for tag in tags}
    if built_for and not promised <= built_for.keys():
        path = min(built_for.values())
        yield Finding(
            code="wheel-tag",
            severity="warning",
            cause=f"the wheel is tagged {'-'.join(wheel.stem.split('-')[-3:])}, "
            f"but its binaries are for Python {' and '.join(built_for)} only",
            fix=f"Install it only on that Python, on Linux {session.environment.platform.machine}.",
            file=session.environment.shown(path),
            package=session.environment.package(path),
        )


def _python_of_tag(tag: Tag) -> str:
    """Return the Python that a wheel's tag is for, such as "3.10", or "3" if it is for many."""
    minor = re.fullmatch(r"cp3(\d+)", tag.interpreter)
    return f"3.{minor[1]}" if minor and tag.abi != "abi3" else "3"
