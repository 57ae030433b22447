"""What --with-sources adds to a bundle, so that `make --offline` works behind an air gap."""

from pathlib import Path

from envbuild.lock.model import MASK, Source
from envbuild.lock.selection import on_disk
from envbuild.pipeline.build import Build
from envbuild.plan.standalone import write_standalone
from envbuild.store.addresses import conda_file, debian_file, index_file
from envbuild.store.git import pack_tree
from envbuild.toolchain.unpack import toolchain_files
from envbuild.wheels.build import apply_patches
from envbuild.wheels.job import Job
from envbuild.wheels.private import without_private_files


def _packed(job: Job, scratch: Path) -> tuple[Source, Path]:
    """The source as one file, with the lock's entry for it."""
    env = {name: value for name, value in job.source.env.items() if value != MASK}
    source = on_disk(job.source).model_copy(update={"env": env, "editable": job.editable})
    if job.is_wheel:
        return Source(name=job.name, kind="path"), job.origin
    root, tar = scratch / job.name / "source", scratch / f"{job.name}.tar"
    if job.origin.is_dir():
        without_private_files(job.listing, job.name).copy(root)
        subdir = job.listing.folder or None
        if subdir != source.subdir:  # files above it came along, so the patches no longer fit
            apply_patches(job, root / job.listing.folder, scratch)
            source = source.model_copy(update={"subdir": subdir, "patches": ()})
    else:
        job.stage(root)
    pack_tree(root, tar)
    return source, tar


def files_to_rebuild(build: Build, scratch: Path) -> dict[str, Path]:
    """The recipe, lock, sources, toolchain and base packages, by their paths in the bundle."""
    packed = [_packed(job, scratch) for job in sorted(build.jobs, key=lambda job: job.name)]
    lock = build.lock.model_copy(update={"sources": tuple(source for source, _ in packed)})
    archives = {source.name: file for source, file in packed}
    written = write_standalone(lock, build.target, archives, scratch)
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
