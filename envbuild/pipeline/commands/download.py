"""`download`: fill the cache with all that a build needs from the network, and build nothing."""

from dataclasses import dataclass

from envbuild.build.toolchain.unpack import toolchain_files
from envbuild.core.events import step
from envbuild.pipeline.build import Build
from envbuild.pipeline.commands.make import open_build
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.debian import renewing_debian
from envbuild.pipeline.steps.download import installed_files
from envbuild.store.addresses import index_file
from envbuild.store.asset_downloads import asset_downloads
from envbuild.store.downloads import Download


@dataclass(frozen=True)
class DownloadSummary:
    """What `download` prints of each environment. Sizes are in bytes."""

    name: str
    # The packages, compilers and assets that the cache now holds for it.
    files: int
    size: int
    # How much of that size the cache lacked before.
    added: int


def download_recipe(request: Request) -> DownloadSummary:
    """Lock the recipe if need be, and fetch its sources and files."""
    return renewing_debian(_download, request)


def _download(request: Request) -> DownloadSummary:
    with open_build(request) as (build, _):  # this fetches the sources
        files = {file.sha256: file for file in _files_to_build(build)}.values()
        added = sum(file.size for file in files if not build.downloader.has(file.sha256))
        with step("download"):
            build.downloader.fetch_all(files)
    return DownloadSummary(request.name, len(files), sum(file.size for file in files), added)


def _files_to_build(build: Build) -> list[Download]:
    """List the files that `make` may ask for.

    The compilers come even if every wheel is cached, since a source may be edited offline.
    """
    lock = build.lock
    files = [*installed_files(lock), *asset_downloads(lock, build.asset_locations)]
    to_compile = [job for job in build.jobs if not job.is_wheel]
    if to_compile or lock.dev.parts:
        files += toolchain_files(lock)
    for job in to_compile:
        files += [index_file(file, lock.python) for file in job.source.build_with]
    return files
