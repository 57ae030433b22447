"""From a lock to an environment whose files are all at hand: download, unpack and compile."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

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
from envbuild.lock.model import File
from envbuild.pipeline import identity
from envbuild.pipeline.build import Build
from envbuild.pipeline.steps.compile import Compiling
from envbuild.pipeline.steps.download import installed_files
from envbuild.pipeline.steps.space import require_space
from envbuild.ship.image.layers import Layers
from envbuild.source.packaging.wheel_metadata import Metadata, read_metadata
from envbuild.store.asset_downloads import asset_downloads
from envbuild.store.micromamba import unpack_micromamba
from envbuild.verify.smoke.files import probe_files


def make_environment(build: Build) -> tuple[Environment, list[Finding]]:
    """Return the environment, and the warnings that arose while it was built."""
    lock, cache, target = build.lock, build.cache, build.target
    if target.slim_for and build.options.packing and build.options.packing.with_sources:
        cause = "--with-sources carries the locked files whole, which `slim: true` does not"
        raise InputError(cause, "Drop one of the two.")
    with cache.scratch("build") as scratch:
        compiling = Compiling(build, scratch / "work")
        needs_toolchain = compiling.needs_toolchain or lock.dev.parts
        files = installed_files(lock) + (toolchain_files(lock) if needs_toolchain else [])
        files += asset_downloads(lock, build.asset_locations)
        require_space(build, files)
        with step("download"):
            paths = build.downloader.fetch_all(files)
        micromamba = unpack_micromamba(cache, paths[lock.micromamba.sha256], lock.micromamba.sha256)
        slim = Slim(lock, target.slim_for) if target.slim_for else None
        if slim:
            with step("slim"):
                lock, slim_paths = slim_lock(cache, lock, paths, slim.capabilities)
            build, paths = replace(build, lock=lock), paths | slim_paths
        with step("unpack"):
            core, toolchain = _unpack(build, compiling, paths, micromamba)
        wheels = compiling.wheels(core, toolchain)
    described = {name: read_metadata(wheel) for name, wheel in wheels.items()}
    _refuse_twins(described)
    built = {
        wheels[name]: _describe(wheels[name], described[name])
        for name in sorted(wheels, key=lambda name: described[name].name)
    }
    environment = Environment(
        name=target.name,
        lock=lock,
        built=tuple(built.values()),
        paths=paths | {file.sha256: wheel for wheel, file in built.items()},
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
        probe=_probe(build, wheels, described),
        compilers=_compilers(build, paths, micromamba) if lock.dev.parts else (),
    )
    return environment, list(unmet_requirements(lock, described.values()))


def _unpack(
    build: Build, compiling: Compiling, paths: Mapping[str, Path], micromamba: Path
) -> tuple[list[Layer], Path | None]:
    """The layers that compiling needs, and the toolchain."""
    layers, packing = Layers(build.cache, build.lock, paths, micromamba), build.options.packing
    with ThreadPoolExecutor(3) as beside:
        toolchain = beside.submit(compiling.toolchain, micromamba)
        base = beside.submit(layers.base)
        # Both this and unpacking wait for bzip2, which uses one core.
        if packing and packing.form == "whole" and not packing.with_sources:
            for package in build.lock.conda:
                beside.submit(repacked, build.cache, package, paths[package.sha256])
        with layers.started(core=True) as packages:
            compiling.preload([base, *packages])
            core = results([base, *packages])
    return core, toolchain.result()


def _compilers(build: Build, paths: Mapping[str, Path], micromamba: Path) -> tuple[Piece, ...]:
    with step("add compilers"):
        root = unpack_toolchain(build.lock, build.downloader, micromamba)
        installed = Layers(build.cache, build.lock, paths, micromamba).installed()
        return dev_pieces(build.cache, build.lock, root, paths, installed)


def _describe(wheel: Path, metadata: Metadata) -> File:
    size, sha256 = wheel.stat().st_size, sha256_of(wheel)
    return File(
        name=metadata.name, version=metadata.version, file=wheel.name, size=size, sha256=sha256
    )


def _refuse_twins(described: Mapping[str, Metadata]) -> None:
    for own_name, count in Counter(one.name for one in described.values()).items():
        if count > 1:
            names = " and ".join(name for name, one in described.items() if one.name == own_name)
            cause = f"{names} both call themselves {own_name}, so one would replace the other"
            raise InputError(cause, "Leave one out, or give it another `name` in its setup.py.")


def _probe(
    build: Build, wheels: Mapping[str, Path], described: Mapping[str, Metadata]
) -> dict[str, bytes]:
    lock, imports = build.lock, dict(build.lock.imports)
    compiled = {job.name: built_modules(wheels[job.name]) for job in build.jobs if job.editable}
    uses = Counter(module for modules in compiled.values() for module in modules)
    for name, modules in compiled.items():
        # If two modules have one name, an import would find only the first.
        own = [module if uses[module] == 1 else private for module, private in modules.items()]
        imports[name] = tuple(own) or imports.get(name, ())
    # A source's own name for itself may differ from the recipe's key.
    imports = {described[n].name if n in described else n: each for n, each in imports.items()}
    commands = build.target.smoke
    files = probe_files(
        imports=imports,
        cuda=lock.torch.cuda,
        commands=commands,
        checks=lock.checks | dev_checks(lock) | asset_checks(lock),
        gpu_modules=lock.gpu_modules,
        slim_for=build.target.slim_for,
    )
    return files | {identity.FILE: build.identity.model_dump_json().encode()}
