"""What --with-sources adds to a bundle, so that `make --offline` works behind an air gap."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from envbuild.build.toolchain.unpack import toolchain_files
from envbuild.build.wheels.build import apply_patches
from envbuild.core.events import note, warn
from envbuild.core.target import Target
from envbuild.lock.model import MASK, Lock, Source
from envbuild.lock.selection import on_disk
from envbuild.pipeline.build import Build
from envbuild.pipeline.steps.download import cross_files
from envbuild.ship.bundle.private_sources import without_private_files
from envbuild.ship.bundle.untracked_sources import without_untracked_files
from envbuild.solve.plan.standalone import write_standalone
from envbuild.source.packaging.job import Job
from envbuild.store.addresses import conda_file, debian_file, index_file
from envbuild.store.downloads import Download
from envbuild.store.git import pack_tree


def files_to_rebuild(build: Build, scratch: Path, wheels: Sequence[Path]) -> dict[str, Path]:
    """Return the recipe, lock, sources, toolchain and base packages, by their paths in the bundle.

    `wheels` are those that were built from the sources.
    """
    locked = {source.name: source for source in build.lock.sources}
    sources, archives = [], {}
    for job in sorted(build.jobs, key=lambda job: job.name):
        source, archive = _pack_source(job, locked[job.name], wheels, scratch)
        sources.append(source)
        archives[source.name] = archive
    lock = build.lock.model_copy(update={"sources": tuple(sources)})
    recipe_and_lock = write_standalone(lock, _without_project(build.target), archives, scratch)

    files = {f"sources/{path.name}": path for path in (*archives.values(), *recipe_and_lock)}
    for path in build.downloader.fetch_all(_build_time_files(lock)).values():
        files[f"sources/files/{path.name}"] = path
    return files


def _build_time_files(lock: Lock) -> list[Download]:
    """List the files that a build needs, except the packages that the bundle has anyway."""
    files = list(toolchain_files(lock))
    for source in lock.sources:
        files += [index_file(file, lock.python) for file in source.build_with]
    files += [debian_file(package, lock.debian_time) for package in (*lock.base, *lock.apt)]
    files.append(conda_file(lock.micromamba))
    files += [index_file(file, lock.python) for file in lock.wheel_tools]
    files += cross_files(lock)
    installed = {package.sha256 for package in (*lock.conda, *lock.wheels)}
    return [file for file in files if file.sha256 not in installed]


def _pack_source(
    job: Job, locked: Source, wheels: Sequence[Path], scratch: Path
) -> tuple[Source, Path]:
    """Return the lock's entry for the source, and the source as one file."""
    # The job's own arguments hold the secrets that the lock masks.
    settings = {"arguments": locked.arguments, "editable": job.editable}
    source = on_disk(job.source).model_copy(update=settings)
    if job.secret_values:
        names = ", ".join(sorted(set(job.secret_values.values())))
        warn(f"{job.name}: the bundle's recipe has {MASK} for {names}; a rebuild asks for it")
    if job.is_wheel:
        return Source(name=job.name, kind="path"), job.origin

    root = scratch / job.name / "source"
    if job.origin.is_dir():
        public = without_private_files(job.listing, job.name)
        without_untracked_files(public, job.name, wheels).copy(root)
        subdir = job.listing.folder or None
        if subdir != source.subdir:  # files above it came along, so the patches no longer fit
            apply_patches(job, root / job.listing.folder, scratch)
            source = source.model_copy(update={"subdir": subdir, "patches": ()})
    else:
        job.stage(root)
    tar = scratch / f"{job.name}.tar"
    pack_tree(root, tar)
    return source, tar


def _without_project(target: Target) -> Target:
    """Drop the smoke commands that need the checkout, which the bundle does not hold."""
    kept = tuple(command for command in target.smoke if "ENVBUILD_PROJECT" not in command)
    if kept != target.smoke:
        note("the bundle's recipe lacks the smoke commands that use ENVBUILD_PROJECT")
    return replace(target, smoke=kept, project=None)
