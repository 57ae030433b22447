"""What goes into a bundle, and into a wheelhouse."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from envbuild.build.assets.layout import asset_places, shared_places
from envbuild.build.install.conda_archives import repacked
from envbuild.build.install.environment import Environment
from envbuild.core.errors import InputError, Location
from envbuild.core.events import warn
from envbuild.core.parallel import cores, run_all
from envbuild.core.resources import PACKAGE
from envbuild.core.target import Target
from envbuild.core.templates import render
from envbuild.lock.cross import cross_tools
from envbuild.lock.io import dump_lock
from envbuild.lock.model import AssetFile, CondaPackage
from envbuild.ship.bundle.activate import RECORDS, activate_script, minor_version, module_file
from envbuild.ship.bundle.alias import LONGEST_PREFIX
from envbuild.ship.bundle.footprint import footprint
from envbuild.ship.bundle.forms import folder_name
from envbuild.ship.bundle.image_files import with_image_files
from envbuild.ship.bundle.manifest import INSTALL, MANIFEST, SUMS, Kind, Manifest, is_member_name
from envbuild.ship.bundle.members import (
    BundleContents,
    Member,
    describe,
    disk_member,
    locked_member,
    seal,
    text_member,
)
from envbuild.ship.bundle.requirements import required_by, requirements_text, wheels_of
from envbuild.ship.bundle.system import apt_programs, packages_for_programs, system_packages
from envbuild.ship.bundle.toolchain_packages import toolchain_package
from envbuild.ship.cluster.job_script import job_script
from envbuild.ship.image.activation import activation
from envbuild.ship.image.sbom import sbom
from envbuild.store.asset_downloads import plain_name
from envbuild.store.cache import Cache
from envbuild.store.micromamba import unpack_micromamba

# The bytes that install.sh needs for micromamba's copy, the records in conda-meta and the log.
WORKING_ROOM = 48 << 20
# About how many times larger a .deb is once it is unpacked.
DEB_EXPANSION = 5
# The modules of envbuild that the installer in `inside/` imports.
SHARED_WITH_INSTALLER = (
    "binaries/inside/stack_segment.py",
    "build/install/inside/added.py",
    "build/install/inside/stacks.py",
    "build/install/inside/unpacking.py",
)


def bundle_contents(
    environment: Environment,
    cache: Cache,
    extra: Mapping[str, Path] | None,
    target: Target | None = None,
) -> BundleContents:
    """Gather a whole bundle: every package, the tools that install them, and install.sh.

    With `extra`, it also holds those files, and every package exactly as it was published.
    With `target`, it also holds all that `envbuild publish` needs to make the image.
    """
    lock = environment.lock
    conda = _conda_packages(environment, cache, repack=extra is None)
    system = dict(system_packages(environment))
    programs = apt_programs(environment)
    program_packages = packages_for_programs(environment) if programs else []
    assets = _asset_members(environment)
    manifest = manifest_of(environment, "bundle").model_copy(
        update={
            "conda": tuple(f"conda/{package.file}" for package, _ in conda),
            "system": tuple(system.values()),
            "programs": tuple(programs),
            "program_packages": tuple(f"system/{package.file}" for package in program_packages),
            "assets": {place: member.name for place, member in assets.items()},
            "clears_stacks": True,
        }
    )

    members = list(_common_members(environment, manifest))
    for conda_package, path in conda:
        members.append(locked_member("conda", conda_package, path))
    for deb in {*program_packages, *system}:
        members.append(locked_member("system", deb, environment.path(deb)))
    members += _installer_members(environment, cache)
    members += set(assets.values())
    if target:
        members = with_image_files(members, environment, [one for one, _ in conda], target)
    if extra is not None:
        members = _with_sources(members, environment, extra)

    space_needed = WORKING_ROOM
    space_needed += sum(footprint(cache, package, path) for package, path in conda)
    for wheel in wheels_of(environment):
        space_needed += footprint(cache, wheel, environment.path(wheel))
    space_needed += DEB_EXPANSION * sum(deb.size for deb in (*system, *program_packages))
    space_needed += sum(member.size for member in assets.values())

    script = render(
        "bundle/install.sh",
        manifest=manifest,
        platform=lock.platform,
        conda=[package for package, _ in conda],
        installer=f"tools/{lock.installer.file}",
        inflater=f"tools/{lock.inflater.file}" if lock.inflater else "",
        slim=environment.slim,
        records=RECORDS,
        python=minor_version(lock.python),
        longest_prefix=LONGEST_PREFIX,
        needed_kb=space_needed // 1024,
        seal=seal(members),
    )
    members.append(text_member(INSTALL, script, executable=True))
    return describe(folder_name(environment.name, "whole"), manifest, members)


def wheelhouse_contents(environment: Environment) -> BundleContents:
    """Gather every wheel for pip to install, and warn of what such a tarball cannot hold."""
    from_conda = required_by(environment, wheels_of(environment)).from_conda
    if from_conda:
        names = ", ".join(from_conda)
        warn(f"the wheels need {names}, which come from conda here: your Python must have them")
    if environment.compilers:
        warn("a wheelhouse holds no compilers, so the target must have its own")
        environment = replace(environment, compilers=())
    if environment.lock.assets:
        warn("a wheelhouse holds no assets; the whole bundle does")
        environment = replace(environment, lock=environment.lock.model_copy(update={"assets": ()}))
    manifest = manifest_of(environment, "wheelhouse")
    members = _common_members(environment, manifest)
    return describe(folder_name(environment.name, "wheels"), manifest, members)


def manifest_of(environment: Environment, kind: Kind) -> Manifest:
    """Return a manifest with the fields that every form of bundle has."""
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


def _common_members(environment: Environment, manifest: Manifest) -> Iterator[Member]:
    """Yield the files that both a whole bundle and a wheelhouse hold."""
    wheels = wheels_of(environment)
    for wheel in wheels:
        yield locked_member("wheels", wheel, environment.path(wheel))
    for name, content in environment.probe.items():
        yield text_member(name, content)
    yield text_member("requirements.txt", requirements_text(wheels))
    yield text_member("lock.json", dump_lock(environment.locked))
    yield text_member("sbom.cdx.json", sbom(environment))
    readme = render(
        "bundle/README.txt", manifest=manifest, platform=environment.lock.platform, records=RECORDS
    )
    yield text_member("README.txt", readme)


def _installer_members(environment: Environment, cache: Cache) -> Iterator[Member]:
    """Yield the folder tools/, which holds all that install.sh runs."""
    micromamba, own = environment.micromamba, environment.lock.micromamba
    if cross_tools(environment.lock):
        micromamba = unpack_micromamba(cache, environment.path(own), own.sha256)
    yield disk_member("tools/micromamba", micromamba)
    for wheel in environment.lock.wheel_tools:
        yield locked_member("tools", wheel, environment.path(wheel))
    variables, name, lock = activation(environment, cache), environment.name, environment.lock
    yield text_member("tools/activate", activate_script(variables, name, lock))
    yield text_member("tools/module.lua", module_file(variables, name, lock))
    yield text_member("tools/job.sbatch", job_script(name, lock.torch.cuda, installed="@PREFIX@"))
    yield text_member("tools/versions.sh", render("bundle/versions.sh", records=RECORDS))
    for script in Path(__file__).with_name("inside").glob("*.py"):
        yield text_member(f"tools/inside/{script.name}", script.read_bytes())
    for module in SHARED_WITH_INSTALLER:
        yield text_member(f"tools/envbuild/{module}", (PACKAGE / module).read_bytes())


def _conda_packages(
    environment: Environment, cache: Cache, *, repack: bool
) -> list[tuple[CondaPackage, Path]]:
    """Return each conda package with its file, in the order of installation, compilers last."""
    packages = [(package, environment.path(package)) for package in environment.lock.conda]
    if repack:
        packages = run_all(lambda pair: repacked(cache, *pair), packages, cores())
    return packages + run_all(partial(toolchain_package, cache), environment.compilers, cores())


def _asset_members(environment: Environment) -> dict[str, Member]:
    """Return the assets' members, by path in the installed environment.

    A member is named by its hash, so equal files share one, and a delta holds only new bytes.
    """
    files: dict[str, AssetFile | bytes] = {}
    for asset in environment.lock.assets:
        files.update(asset_places(asset))
    files.update(shared_places(environment.lock))

    by_hash: dict[str, Member] = {}
    by_place = {}
    for place, file in sorted(files.items()):
        if isinstance(file, bytes):
            unnamed = text_member("", file)
        else:
            unnamed = Member("", file.size, file.sha256, environment.paths[file.sha256])
        member = replace(unnamed, name=f"assets/{unnamed.sha256[:16]}/{plain_name(place)}")
        by_place[place] = by_hash.setdefault(member.sha256, member)
    return by_place


def _with_sources(
    members: Sequence[Member], environment: Environment, extra: Mapping[str, Path]
) -> list[Member]:
    """Add the files in `extra`, then the lock's downloads that the bundle still lacks."""
    for name, path in extra.items():
        if not is_member_name(name) or name in (SUMS, MANIFEST, INSTALL):
            cause = f"a bundle cannot hold a file named {name!r}"
            raise InputError(cause, "Rename it.", Location(str(path)))
    by_name = {member.name: member for member in members}
    for member in run_all(lambda name: disk_member(name, extra[name]), extra, cores()):
        if member.name not in by_name:
            by_name[member.name] = member
        elif by_name[member.name].sha256 != member.sha256:
            raise InputError(f"two different files would be {member.name}", "Rename one.")

    present_hashes = {member.sha256 for member in by_name.values()}
    lock = environment.lock
    for file in (lock.micromamba, *lock.base, *lock.apt, *lock.dev.headers):
        if file.sha256 not in present_hashes and file.sha256 in environment.paths:
            member = locked_member("sources/files", file, environment.path(file))
            by_name[member.name] = member
    return list(by_name.values())
