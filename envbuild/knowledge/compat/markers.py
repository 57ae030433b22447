"""Evaluate the markers of requirements for the environment that is built, not for this host."""

from packaging.requirements import Requirement

from envbuild.core.platform import PLATFORM
from envbuild.knowledge.compat.versions import leading


def marker_environment(python: str, extra: str = "") -> dict[str, str]:
    """Return the values of marker variables in an environment with this version of Python."""
    return {
        "python_version": leading(python, 2),
        "python_full_version": python,
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": PLATFORM.machine,
        "extra": extra,
    }


def marker_holds(requirement: Requirement, python: str, extra: str = "") -> bool:
    """Return whether the requirement applies to this Python. One without a marker always does."""
    return not requirement.marker or requirement.marker.evaluate(marker_environment(python, extra))
