"""The wheels of an environment, as pip sees them."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envbuild.build.install.environment import Environment
from envbuild.knowledge.compat.markers import marker_holds
from envbuild.lock.model import File, Lock
from envbuild.lock.provided import provided_by
from envbuild.source.packaging.wheel_metadata import read_metadata


class Required(NamedTuple):
    """What some wheels need beside themselves."""

    wheels: list[File]
    # The names of the requirements that no wheel of the environment meets.
    from_conda: list[str]


def wheels_of(environment: Environment) -> list[File]:
    """Return the downloaded wheels, then those that were built from source."""
    return [*environment.lock.wheels, *environment.built]


def requirements_text(wheels: Sequence[File]) -> str:
    """Return a requirements file that pins each wheel with its hash."""
    lines = (f"{wheel.name}=={wheel.version} --hash=sha256:{wheel.sha256}\n" for wheel in wheels)
    heading = "# pip install --no-index --find-links wheels/ -r requirements.txt\n"
    return heading + "".join(sorted(lines))


def required_by(
    environment: Environment, wheels: Sequence[File], without: Collection[str] = ()
) -> Required:
    """Find what else `wheels` require, directly or not. Names in `without` are not followed."""
    by_name = {canonicalize_name(wheel.name): wheel for wheel in wheels_of(environment)}
    # Pairs of a package's name and one of its extras, or "" for the package itself.
    waiting = [(canonicalize_name(wheel.name), "") for wheel in wheels]
    seen = set()
    while waiting:
        name, extra = waiting.pop()
        if (name, extra) in seen or name in without:
            continue
        seen.add((name, extra))
        if name not in by_name:
            continue
        path = environment.path(by_name[name])
        for requirement in _requirements(path, environment.lock, extra):
            for wanted_extra in ("", *requirement.extras):
                waiting.append((canonicalize_name(requirement.name), wanted_extra))
    conda_names = provided_by(environment.lock.conda)
    required = Required(wheels=[], from_conda=[])
    for name in sorted({name for name, _ in seen}):
        if name in by_name:
            if by_name[name] not in wheels:
                required.wheels.append(by_name[name])
        elif name in conda_names:
            required.from_conda.append(name)
    return required


def _requirements(wheel: Path, lock: Lock, extra: str) -> Iterator[Requirement]:
    """Yield the wheel's requirements that apply to this lock and this extra."""
    for line in read_metadata(wheel).requires:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:  # old wheels have lines that only old pip reads
            continue
        if marker_holds(requirement, lock.python, lock.platform, extra):
            yield requirement
