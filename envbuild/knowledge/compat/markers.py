"""Evaluate the markers of requirements for the environment that is built, not for this host."""

from packaging.requirements import Requirement

from envbuild.core.platform import Platform
from envbuild.knowledge.compat.versions import leading


def marker_environment(python: str, platform: Platform, extra: str = "") -> dict[str, str]:
    """Return the value of every marker variable for this Python, such as 3.11 or 3.11.9."""
    full_version = python if python.count(".") > 1 else f"{python}.0"
    return {
        "python_version": leading(python, 2),
        "python_full_version": full_version,
        "implementation_version": full_version,
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": platform.machine,
        "platform_release": "",
        "platform_version": "",
        "extra": extra,
    }


def marker_holds(
    requirement: Requirement, python: str, platform: Platform, extra: str = ""
) -> bool:
    """Return whether the requirement applies to this Python. One without a marker always does."""
    marker = requirement.marker
    return not marker or marker.evaluate(marker_environment(python, platform, extra))
