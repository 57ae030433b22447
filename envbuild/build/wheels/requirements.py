"""Hold built wheels to what they say they need, which locking could not always know."""

from collections.abc import Iterable, Iterator

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envbuild.core.report import Finding
from envbuild.lock.model import Lock
from envbuild.lock.provided import installed_versions
from envbuild.source.packaging.wheel_metadata import Metadata


def _applying(wheel: Metadata, python: str) -> Iterator[Requirement]:
    target = {
        "python_version": python.rpartition(".")[0],
        "python_full_version": python,
        "extra": "",
    }
    for text in wheel.requires:
        try:
            need = Requirement(text)
        except InvalidRequirement:
            continue
        if not need.marker or need.marker.evaluate(target):
            yield need


def unmet_requirements(lock: Lock, wheels: Iterable[Metadata]) -> Iterator[Finding]:
    built = list(wheels)
    present = installed_versions(lock) | {wheel.name: wheel.version for wheel in built}
    for wheel in built:
        for need in _applying(wheel, lock.python):
            version = present.get(canonicalize_name(need.name))
            if version is None or not need.specifier.contains(version, prereleases=True):
                asked = f"{need.name}{need.specifier}"
                has = f"has {version}" if version else "lacks it"
                yield Finding(
                    code="unmet-requirement",
                    # The imports of the smoke test show whether it matters.
                    severity="warning",
                    cause=f"{wheel.name} requires {asked}, and the environment {has}",
                    fix=f'Add "{asked}" to the recipe\'s `pip`.',
                    package=wheel.name,
                )
