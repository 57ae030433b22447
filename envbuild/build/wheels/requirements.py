"""Hold built wheels to what they say they need, which locking could not always know."""

from collections.abc import Iterable, Iterator

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envbuild.core.report import Finding
from envbuild.knowledge.compat.markers import marker_holds
from envbuild.lock.model import Lock
from envbuild.lock.provided import installed_versions
from envbuild.source.packaging.wheel_metadata import Metadata


def unmet_requirements(lock: Lock, wheels: Iterable[Metadata]) -> Iterator[Finding]:
    """Yield a warning for each requirement of the wheels that the environment does not meet.

    Its `subject` is the requirement, if the environment has no version of that package at all.
    """
    built = list(wheels)
    versions = installed_versions(lock) | {wheel.name: wheel.version for wheel in built}
    for wheel in built:
        for requirement in _requirements_of(wheel, lock):
            version = versions.get(canonicalize_name(requirement.name))
            if version is not None and requirement.specifier.contains(version, prereleases=True):
                continue
            wanted = f"{requirement.name}{requirement.specifier}"
            state = f"has {version}" if version else "lacks it"
            yield Finding(
                code="unmet-requirement",
                # The imports of the smoke test show whether it matters.
                severity="warning",
                cause=f"{wheel.name} requires {wanted}, and the environment {state}",
                fix=f'Add "{wanted}" to the recipe\'s `pip`.',
                package=wheel.name,
                subject=None if version else wanted,
            )


def _requirements_of(wheel: Metadata, lock: Lock) -> Iterator[Requirement]:
    """Yield the wheel's valid requirements that apply to this lock, with no extra."""
    for text in wheel.requires:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue
        if marker_holds(requirement, lock.python, lock.platform):
            yield requirement
