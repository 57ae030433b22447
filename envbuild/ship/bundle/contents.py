"""What goes into a bundle, and into a wheelhouse."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from envbuild.build.install.conda_archives import repacked
from envbuild.build.install.environment import Environment
from envbuild.core.errors import InputError, Location
from envbuild.core.events import warn
from envbuild.core.files import sha256_of
from envbuild.core.parallel import cores, run_all
from envbuild.core.platform import PLATFORM
from envbuild.core.resources import PACKAGE
from envbuild.core.templates import render
from envbuild.lock.io import dump_lock
from envbuild.lock.model import CondaPackage, File
from envbuild.ship.bundle.activate import RECORDS, activate_script
from envbuild.ship.bundle.alias import LONGEST_PREFIX
from envbuild.ship.bundle.assets import asset_members
from envbuild.ship.bundle.footprint import footprint
from envbuild.ship.bundle.manifest import INSTALL, MANIFEST, SUMS, Kind, Manifest, is_member_name
from envbuild.ship.bundle.members import BundleContents, Member, describe, seal, text_member
from envbuild.ship.bundle.requirements import required_by, requirements_text, wheels_of
from envbuild.ship.bundle.system import apt_programs, packages_for_programs, system_packages
from envbuild.ship.bundle.toolchain_packages import packed
from envbuild.ship.image.activation import activation
from envbuild.ship.image.sbom import sbom
from envbuild.store.cache import Cache

# micromamba's copy, the records in conda-meta and the log.
WORKING_ROOM = 48 << 20
DEB_EXPANSION = 5
SHARED_WITH_INSTALLER = (
    "binaries/inside/stack_segment.py",
    "build/install/inside/added.py",
    "build/install/inside/stacks.py",
    "build/install/inside/unpacking.py",
)


def bundle_contents(
    environment: Environment, cache: Cache, extra: Mapping[str, Path] | None
) -> BundleContents:
    lock = environment.lock
    wheels = wheels_of(environment)
    conda = _conda_packages(environment, cache, repack=extra is None)
    conda += run_all(lambda piece: packed(cache, piece), environment.compilers, cores())
    system = list(system_packages(environment))
    programs = apt_programs(environment)
    for_programs = packages_for_programs(environment) if programs else []
    debs = {*for_programs, *(package for package, _ in system)}
    assets = asset_members(environment)
    manifest = manifest_of(environment, "bundle").model_copy(
        update={
            "conda": tuple(f"conda/{package.file}" for package, _ in conda),
            "system": tuple(entry for _, entry in system),
            "programs": tuple(programs),
            "program_packages": tuple(f"system/{package.file}" for package in for_programs),
            "assets": {place: member.name for place, member in assets.items()},
            "clears_stacks": True,
        }
    )
    members = [
        *_shared_members(environment, manifest),
        *(locked_member("conda", package, path) for package, path in conda),
        *(locked_member("system", package, environment.path(package)) for package in debs),
        *_tools(environment, cache),
        *set(assets.values()),
    ]
    if extra is not None:
        members = _with_sources(members, environment, extra)
    unpacked = [*conda, *((wheel, environment.path(wheel)) for wheel in wheels)]
    needed = WORKING_ROOM + sum(footprint(cache, file, path) for file, path in unpacked)
    needed += DEB_EXPANSION * sum(package.size for package, _ in system)
    needed += DEB_EXPANSION * sum(package.size for package in for_programs)
    needed += sum(member.size for member in assets.values())
    script = render(
        "bundle/install.sh",
        manifest=manifest,
        platform=PLATFORM,
        conda=[package for package, _ in conda],
        installer=f"tools/{lock.installer.file}",
        inflater=f"tools/{lock.inflater.file}" if lock.inflater else "",
        slim=environment.slim,
        records=RECORDS,
        longest_prefix=LONGEST_PREFIX,
        needed_kb=needed // 1024,
        seal=seal(members),
    )
    members.append(text_member(INSTALL, script, executable=True))
    return describe(environment.name, manifest, members)


def wheelhouse_contents(environment: Environment) -> BundleContents:
    if missing := required_by(environment, wheels_of(environment)).from_conda:
        names = ", ".join(missing)
        warn(f"the wheels need {names}, which come from conda here: your Python must have them")
    if environment.compilers:
        warn("a wheelhouse holds no compilers, so the target must have its own")
        environment = replace(environment, compilers=())
    if environment.lock.assets:
        warn("a wheelhouse holds no assets; the whole bundle does")
        environment = replace(environment, lock=environment.lock.model_copy(update={"assets": ()}))
    manifest = manifest_of(environment, "wheelhouse")
    return describe(f"{environment.name}.wheels", manifest, _shared_members(environment, manifest))


def manifest_of(environment: Environment, kind: Kind) -> Manifest:
    return Manifest(
        kind=kind,
        name=environment.name,
        python=environment.lock.python,
        glibc=environment.lock.glibc,
        cuda=environment.lock.torch.cuda,
        driver=environment.driver,
        gpus=environment.gpus,
        wheels=tuple(f"wheels/{wheel.file}" for wheel in wheels_of(environment)),
        probe=tuple(sorted(environment.probe)),
    )


def locked_member(folder: str, file: File, path: Path) -> Member:
    return Member(f"{folder}/{file.file}", file.size, file.sha256, path)


def _unlocked(name: str, path: Path) -> Member:
    status = path.stat()
    return Member(name, status.st_size, sha256_of(path), path, bool(status.st_mode & 0o100))


def _shared_members(environment: Environment, manifest: Manifest) -> Iterator[Member]:
    wheels = wheels_of(environment)
    yield from (locked_member("wheels", wheel, environment.path(wheel)) for wheel in wheels)
    yield from (text_member(name, content) for name, content in environment.probe.items())
    yield text_member("requirements.txt", requirements_text(wheels))
    yield text_member("lock.json", dump_lock(environment.locked))
    yield text_member("sbom.cdx.json", sbom(environment))
    readme = render("bundle/README.txt", manifest=manifest, platform=PLATFORM, records=RECORDS)
    yield text_member("README.txt", readme)


def _tools(environment: Environment, cache: Cache) -> Iterator[Member]:
    yield _unlocked("tools/micromamba", environment.micromamba)
    for wheel in environment.lock.wheel_tools:
        yield locked_member("tools", wheel, environment.path(wheel))
    yield text_member("tools/activate", activate_script(activation(environment, cache)))
    for script in Path(__file__).with_name("inside").glob("*.py"):
        yield text_member(f"tools/inside/{script.name}", script.read_bytes())
    for shared in SHARED_WITH_INSTALLER:
        yield text_member(f"tools/envbuild/{shared}", (PACKAGE / shared).read_bytes())


def _conda_packages(
    environment: Environment, cache: Cache, *, repack: bool
) -> list[tuple[CondaPackage, Path]]:
    packages = [(package, environment.path(package)) for package in environment.lock.conda]
    if not repack:
        return packages
    return run_all(lambda pair: repacked(cache, *pair), packages, cores())


def _with_sources(
    members: Sequence[Member], environment: Environment, extra: Mapping[str, Path]
) -> list[Member]:
    """Add the caller's files, then whichever of the environment's are still not there."""
    by_name = {member.name: member for member in members}
    for name, path in extra.items():
        if not is_member_name(name) or name in (SUMS, MANIFEST, INSTALL):
            cause = f"a bundle cannot hold a file named {name!r}"
            raise InputError(cause, "Rename it.", Location(str(path)))
    for member in run_all(lambda item: _unlocked(*item), extra.items(), cores()):
        if by_name.setdefault(member.name, member).sha256 != member.sha256:
            raise InputError(f"two different files would be {member.name}", "Rename one.")
    present = {member.sha256 for member in by_name.values()}
    lock = environment.lock
    for file in (lock.micromamba, *lock.base, *lock.apt, *lock.dev.headers):
        if file.sha256 not in present and file.sha256 in environment.paths:
            member = locked_member("sources/files", file, environment.path(file))
            by_name[member.name] = member
    return list(by_name.values())
