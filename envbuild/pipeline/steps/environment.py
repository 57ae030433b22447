"""From a lock to an environment whose files are all at hand: download, unpack and compile."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from envbuild.build.assets.layout import asset_checks, asset_variables
from envbuild.build.dev.commands import dev_variables
from envbuild.build.dev.layers import dev_checks, dev_pieces
from envbuild.build.install.conda_archives import repacked
from envbuild.build.install.environment import Environment, Piece, Slim
from envbuild.build.slim.locked import slim_lock
from envbuild.build.toolchain.unpack import toolchain_files, unpack_toolchain
from envbuild.build.wheels.editable import built_modules
from envbuild.build.wheels.requirements import unmet_requirements
from envbuild.core.errors import InputError
from envbuild.core.events import step
from envbuild.core.files import sha256_of
from envbuild.core.parallel import results
from envbuild.core.report import Finding
from envbuild.engine.image import Layer
from envbuild.knowledge.compat.cuda import lowest_driver
from envbuild.lock.cross import cross_tools
from envbuild.lock.model import File
from envbuild.pipeline.build import Build
from envbuild.pipeline.identity import IDENTITY_FILE
from envbuild.pipeline.steps.compile import Compiling
from envbuild.pipeline.steps.download import installed_files
from envbuild.pipeline.steps.preload import Preloader
from envbuild.pipeline.steps.space import require_space
from envbuild.ship.image.layers import LayerMaker
from envbuild.source.packaging.wheel_metadata import Metadata, read_metadata
from envbuild.store.asset_downloads import asset_downloads
from envbuild.store.micromamba import unpack_micromamba
from envbuild.verify.smoke.files import probe_files


class Uncompiled(NamedTuple):
    """What a build has at hand before it compiles anything."""

    build: Build
    layers: LayerMaker
    # Whether a compiler is about to run. The cache may have every wheel already.
    will_compile: bool


def make_environment(
    build: Build,
    before_compiling: Callable[[Uncompiled], None] | None = None,
    preloader: Preloader | None = None,
) -> tuple[Environment, list[Finding]]:
    """Return the environment, and the warnings that arose while it was built.

    `before_compiling` may raise, to spare a compile that would be in vain.
    """
    lock, cache, target = build.lock, build.cache, build.target
    if target.slim_for and build.options.packing and build.options.packing.with_sources:
        cause = "--with-sources carries the locked files whole, which `slim: true` does not"
        raise InputError(cause, "Drop one of the two.")

    with cache.scratch("build") as scratch:
        compiling = Compiling(build, scratch / "work")
        paths = _download(build, with_toolchain=compiling.needs_toolchain or bool(lock.dev.parts))
        installer = (cross_tools(lock) or lock).micromamba
        micromamba = unpack_micromamba(cache, paths[installer.sha256], installer.sha256)
        slim = Slim(lock, target.slim_for) if target.slim_for else None
        if slim:
            with step("slim"):
                lock, slim_paths = slim_lock(cache, lock, paths, slim.capabilities)
            build = replace(build, lock=lock)
            paths = paths | slim_paths
        with step("unpack"):
            core_layers, toolchain = _unpack(build, compiling, paths, micromamba, preloader)
        if before_compiling:
            layers = LayerMaker(cache, lock, paths, micromamba)
            before_compiling(Uncompiled(build, layers, compiling.needs_toolchain))
        wheels = compiling.wheels(core_layers, toolchain)

    metadata = {name: read_metadata(wheel) for name, wheel in wheels.items()}
    _refuse_same_names(metadata)
    built_files = {}
    for name in sorted(wheels, key=lambda name: metadata[name].name):
        built_files[wheels[name]] = _describe_wheel(wheels[name], metadata[name])
    environment = Environment(
        name=target.name,
        lock=lock,
        built=tuple(built_files.values()),
        paths=paths | {file.sha256: wheel for wheel, file in built_files.items()},
        micromamba=micromamba,
        variables={
            **dev_variables(lock.dev, target.architectures),
            **lock.variables,
            **asset_variables(lock),
            **target.variables,
        },
        gpus=target.gpus,
        driver=lowest_driver(lock.torch.cuda) if lock.torch.cuda else None,
        slim=slim,
        probe=_probe_files(build, _modules_to_import(build, wheels, metadata)),
        compilers=_dev_compilers(build, paths, micromamba) if lock.dev.parts else (),
    )
    return environment, list(unmet_requirements(lock, metadata.values()))


def _download(build: Build, *, with_toolchain: bool) -> dict[str, Path]:
    """Download the lock's files if the disks have room, and return their paths by hash."""
    files = installed_files(build.lock)
    if with_toolchain:
        files += toolchain_files(build.lock)
    files += asset_downloads(build.lock, build.asset_locations)
    require_space(build, files)
    with step("download"):
        return build.downloader.fetch_all(files)


def _unpack(
    build: Build,
    compiling: Compiling,
    paths: Mapping[str, Path],
    micromamba: Path,
    preloader: Preloader | None,
) -> tuple[list[Layer], Path | None]:
    """Make the layers and unpack the toolchain, at once. Return the core layers and the toolchain.

    With no image to load, only the layers that compiling needs are made now.
    """
    layers = LayerMaker(build.cache, build.lock, paths, micromamba)
    wants_image = preloader is not None and build.options.image
    core = layers.groups(core=True) if wants_image or compiling.needs_core else []
    others = layers.groups(core=False) if wants_image else []
    with ThreadPoolExecutor(3) as pool:
        toolchain = pool.submit(compiling.toolchain, micromamba)
        base = pool.submit(layers.base)
        has_apt = wants_image and build.lock.apt and not build.lock.base_image
        apt = [pool.submit(lambda: layers.apt()[0])] if has_apt else []
        packing = build.options.packing
        if packing and packing.form == "whole" and not packing.with_sources:
            # The bundle will need these.
            for package in build.lock.conda:
                pool.submit(repacked, build.cache, package, paths[package.sha256])
        with layers.started([*core, *others]) as packages:
            stable_count = len(core) + sum(not group.changes_often for group in others)
            core_layers = [base, *packages[: len(core)]]
            if preloader:
                lower = [*core_layers, *apt, *packages[len(core) : stable_count]]
                preloader.start([base, *apt], lower)
            results([base, *apt, *packages])
    return results(core_layers), toolchain.result()


def _dev_compilers(build: Build, paths: Mapping[str, Path], micromamba: Path) -> tuple[Piece, ...]:
    """Return the parts of the toolchain that the recipe's `dev` keeps in the environment."""
    with step("add compilers"):
        root = unpack_toolchain(build.lock, build.downloader, micromamba)
        installed = LayerMaker(build.cache, build.lock, paths, micromamba).installed()
        return dev_pieces(build.cache, build.lock, root, paths, installed)


def _describe_wheel(wheel: Path, metadata: Metadata) -> File:
    return File(
        name=metadata.name,
        version=metadata.version,
        file=wheel.name,
        size=wheel.stat().st_size,
        sha256=sha256_of(wheel),
    )


def _refuse_same_names(metadata: Mapping[str, Metadata]) -> None:
    """Refuse two packages of the recipe whose wheels turn out to have the same name."""
    keys_by_own_name = defaultdict(list)
    for key, package in metadata.items():
        keys_by_own_name[package.name].append(key)
    for own_name, keys in keys_by_own_name.items():
        if len(keys) > 1:
            names = " and ".join(keys)
            cause = f"{names} both call themselves {own_name}, so one would replace the other"
            raise InputError(cause, "Leave one out, or give it another `name` in its setup.py.")


def _modules_to_import(
    build: Build, wheels: Mapping[str, Path], metadata: Mapping[str, Metadata]
) -> dict[str, tuple[str, ...]]:
    """Return the modules that the smoke test imports, by the installed name of their package."""
    imports = dict(build.lock.imports)
    compiled = {job.name: built_modules(wheels[job.name]) for job in build.jobs if job.editable}
    uses: Counter[str] = Counter()
    for modules in compiled.values():
        uses.update(modules.keys())
    for name, modules in compiled.items():
        # If two modules have one name, an import would find only the first.
        own = [module if uses[module] == 1 else private for module, private in modules.items()]
        imports[name] = tuple(own) or imports.get(name, ())
    # A source's own name for itself may differ from the recipe's key.
    own_names = {key: package.name for key, package in metadata.items()}
    return {own_names.get(key, key): modules for key, modules in imports.items()}


def _probe_files(build: Build, imports: Mapping[str, tuple[str, ...]]) -> dict[str, bytes]:
    """Return the smoke test that the environment carries, and the record of its identity."""
    lock = build.lock
    files = probe_files(
        imports=imports,
        cuda=lock.torch.cuda,
        commands=build.target.smoke,
        checks=lock.checks | dev_checks(lock) | asset_checks(lock),
        gpu_modules=lock.gpu_modules,
        slim_for=build.target.slim_for,
        scripts=build.target.scripts,
    )
    return files | {IDENTITY_FILE: build.identity.model_dump_json().encode()}
