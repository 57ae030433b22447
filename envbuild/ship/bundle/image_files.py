"""What a bundle carries so that its image can be made from it alone, and reading that back."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import ValidationError

from envbuild.build.install.environment import Environment
from envbuild.core.errors import InputError
from envbuild.core.files import CHUNK
from envbuild.core.report import Record
from envbuild.core.target import Target
from envbuild.lock.io import parse_lock
from envbuild.lock.model import CondaPackage, File, IndexFile, Variable, Word
from envbuild.ship.bundle.members import Member, locked_member, text_member
from envbuild.ship.bundle.reading import Bundle, BundleFolder
from envbuild.ship.image.assemble import SBOM

IMAGE_FACTS = "image.json"
_MAKE_AGAIN = "Make the bundle again with this release, or publish its recipe."


class ImageFacts(Record):
    """A bundle's image.json: what an image needs beside the lock."""

    format: Literal[1] = 1
    name: Word
    # The packages as the bundle holds them. They may be repacked or slimmed, unlike the lock's.
    conda: tuple[CondaPackage, ...]
    wheels: tuple[IndexFile, ...]
    built: tuple[File, ...]
    variables: dict[Variable, str]
    architectures: tuple[str, ...]
    # The driver that the recipe asks to be fit for.
    driver: str | None
    slim_for: tuple[int, ...]
    without: tuple[str, ...]
    # The names of what the environment lacks of its repository.
    gaps: tuple[str, ...]


class Unpacked(NamedTuple):
    """A bundle as the input of an image."""

    environment: Environment
    target: Target
    # The lock and the SBOM, by file name. They name the packages as their makers published them.
    records: dict[str, bytes]


def with_image_files(
    members: Sequence[Member],
    environment: Environment,
    conda: Sequence[CondaPackage],
    target: Target,
) -> list[Member]:
    """Add image.json to a bundle's members, and the Debian packages that only the image needs."""
    lock = environment.lock
    facts = ImageFacts(
        name=environment.name,
        conda=tuple(conda),
        wheels=lock.wheels,
        built=environment.built,
        variables=dict(environment.variables),
        architectures=target.architectures,
        driver=target.driver,
        slim_for=target.slim_for,
        without=target.without,
        gaps=tuple(name for name, _ in target.gaps),
    )
    added = [text_member(IMAGE_FACTS, facts.model_dump_json(indent=1) + "\n")]
    present = {member.sha256 for member in members}
    for package in () if lock.base_image else (*lock.base, *lock.apt):
        if package.sha256 not in present:
            added.append(locked_member("system", package, environment.path(package)))
    return [*members, *added]


def unpack_environment(bundle: Bundle, scratch: Path) -> Unpacked:
    """Return the environment in a bundle that has been verified. A tar is unpacked in `scratch`."""
    manifest = bundle.manifest
    if manifest.kind != "bundle":
        fix = "Name a whole bundle. A delta's apply.sh makes one."
        raise InputError(f"no image can be made from a {manifest.kind}", fix, bundle.where)
    if IMAGE_FACTS not in bundle.sums:
        cause = "an earlier envbuild made this bundle, so it lacks the image's base system"
        raise InputError(cause, _MAKE_AGAIN, bundle.where)
    files = _files_on_disk(bundle, scratch)
    try:
        facts = ImageFacts.model_validate_json(files[IMAGE_FACTS].read_bytes())
    except ValidationError:
        cause = f"{IMAGE_FACTS} has a format that this envbuild cannot read"
        raise InputError(cause, "Upgrade envbuild.", bundle.where) from None

    locked = parse_lock(files["lock.json"].read_bytes(), "lock.json")
    # A copy, because the bundle may lie on a disk that runs no programs.
    micromamba = Path(shutil.copyfile(files["tools/micromamba"], scratch / "micromamba"))
    micromamba.chmod(0o755)
    environment = Environment(
        name=facts.name,
        lock=locked.model_copy(update={"conda": facts.conda, "wheels": facts.wheels}),
        built=facts.built,
        paths={bundle.sums[name]: path for name, path in files.items()},
        micromamba=micromamba,
        variables=facts.variables,
        gpus=manifest.gpus,
        driver=manifest.driver,
        probe={name: files[name].read_bytes() for name in manifest.probe},
    )
    target = Target(
        name=facts.name,
        gpus=manifest.gpus,
        architectures=facts.architectures,
        driver=facts.driver,
        variables=facts.variables,
        smoke=(),
        without=facts.without,
        slim_for=facts.slim_for,
        gaps=tuple((name, f"the bundle was made without {name}") for name in facts.gaps),
    )
    records = {name: files[name].read_bytes() for name in ("lock.json", SBOM)}
    return Unpacked(environment, target, records)


def _files_on_disk(bundle: Bundle, scratch: Path) -> dict[str, Path]:
    """Return a path for each of the bundle's files but its sources, by its name in the bundle."""
    names = [name for name in bundle.sums if not name.startswith("sources/")]
    if isinstance(bundle, BundleFolder):
        return {name: bundle.path.absolute() / name for name in names}
    files = {name: scratch / "bundle" / name for name in names}
    for name, path in files.items():
        source = bundle.open(name)
        assert source
        path.parent.mkdir(parents=True, exist_ok=True)
        with source, path.open("wb") as copy:
            shutil.copyfileobj(source, copy, CHUNK)
    return files
