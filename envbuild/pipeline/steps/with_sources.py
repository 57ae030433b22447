"""What --with-sources adds to a bundle, so that `make --offline` works behind an air gap."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from envbuild.build.toolchain.unpack import toolchain_files
from envbuild.build.wheels.build import apply_patches
from envbuild.build.wheels.private import without_private_files
from envbuild.build.wheels.untracked import without_untracked_files
from envbuild.core.events import note, warn
from envbuild.core.target import Target
from envbuild.lock.model import MASK, Source
from envbuild.lock.selection import on_disk
from envbuild.pipeline.build import Build
from envbuild.solve.plan.standalone import write_standalone
from envbuild.source.packaging.job import Job
from envbuild.store.addresses import conda_file, debian_file, index_file
from envbuild.store.git import pack_tree


def _packed(job: Job, locked: Source, wheels: Sequence[Path], scratch: Path) -> tuple[Source, Path]:
    """Return the lock's entry for the source, and the source as one file."""
    # The job's own arguments hold the secrets that the lock masks.
    settings = {"arguments": locked.arguments, "editable": job.editable}
    source = on_disk(job.source).model_copy(update=settings)
    if names := ", ".join(sorted(set(job.secret_values.values()))):
        warn(f"{job.name}: the bundle's recipe has {MASK} for {names}; a rebuild asks for it")
    if job.is_wheel:
        return Source(name=job.name, kind="path"), job.origin
    root, tar = scratch / job.name / "source", scratch / f"{job.name}.tar"
    if job.origin.is_dir():
        public = without_private_files(job.listing, job.name)
        without_untracked_files(public, job.name, wheels).copy(root)
        subdir = job.listing.folder or None
        if subdir != source.subdir:  # files above it came along, so the patches no longer fit
            apply_patches(job, root / job.listing.folder, scratch)
            source = source.model_copy(update={"subdir": subdir, "patches": ()})
    else:
        job.stage(root)
    pack_tree(root, tar)
    return source, tar


def _without_project(target: Target) -> Target:
    """Drop the smoke commands that need the checkout, which the bundle does not hold."""
    kept = tuple(command for command in target.smoke if "ENVBUILD_PROJECT" not in command)
    if kept != target.smoke:
        note("the bundle's recipe lacks the smoke commands that use ENVBUILD_PROJECT")
    return replace(target, smoke=kept, project=None)


def files_to_rebuild(build: Build, scratch: Path, wheels: Sequence[Path]) -> dict[str, Path]:
    """Return the recipe, lock, sources, toolchain and base packages, by their paths in the bundle.

    `wheels` are those that were built from the sources.
    """
    locked = {source.name: source for source in build.lock.sources}
    jobs = sorted(build.jobs, key=lambda job: job.name)
    packed = [_packed(job, locked[job.name], wheels, scratch) for job in jobs]
    lock = build.lock.model_copy(update={"sources": tuple(source for source, _ in packed)})
    archives = {source.name: file for source, file in packed}
    written = write_standalone(lock, _without_project(build.target), archives, scratch)
    files = {path.name: path for path in (*archives.values(), *written)}
    wanted = [
        *toolchain_files(lock),
        *(index_file(file, lock.python) for source in lock.sources for file in source.build_with),
        *(debian_file(package, lock.debian_time) for package in (*lock.base, *lock.apt)),
        conda_file(lock.micromamba),
        *(index_file(file, lock.python) for file in lock.wheel_tools),
    ]
    installed = {package.sha256 for package in lock.conda}
    fetched = build.downloader.fetch_all(file for file in wanted if file.sha256 not in installed)
    files |= {f"files/{path.name}": path for path in fetched.values()}
    return {f"sources/{place}": path for place, path in files.items()}
