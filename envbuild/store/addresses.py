"""Turn the files of a lock into downloads, through this user's mirrors."""

from collections.abc import Iterator
from urllib.parse import quote

from envbuild.lock.model import CondaPackage, DebianPackage, File, IndexFile
from envbuild.store import settings
from envbuild.store.downloads import Address, Download


def conda_file(package: CondaPackage) -> Download:
    def addresses() -> Iterator[Address]:
        mirrors = settings.conda_mirrors(package.channel)
        for url in mirrors.urls:
            yield f"{url}/{package.subdir}/{package.file}", mirrors.transport

    return Download(package.file, package.size, package.sha256, addresses)


def index_file(file: IndexFile, python: str) -> Download:
    def addresses() -> Iterator[Address]:
        from envbuild.store import indexes, uv

        build = file.index.partition("/")[2]
        mirrors = settings.torch_mirror(build) if build else settings.pip_mirrors()
        if not mirrors.urls:  # only uv knows where PyTorch's own index is
            target = (f"--python-version={python}", "--python-platform=linux")
            _, mirrors = uv.torch_releases([f"{file.name}=={file.version}"], build, *target)
        packages = indexes.offered(mirrors, file.name, file.version)
        found = (package.url for package in packages if uv.file_name(package.url) == file.file)
        return ((url, mirrors.transport) for url in found)

    return Download(file.file, file.size, file.sha256, addresses)


def indexed_wheel(file: File, index: str) -> Download:
    """From an index that the recipe names for this one package."""

    def addresses() -> Iterator[Address]:
        from envbuild.store import indexes, uv

        transport = settings.pip_mirrors().transport
        for wheel in indexes.wheels_at(index, file.name, transport):
            if uv.file_name(wheel.url) == file.file:
                yield wheel.url, transport

    return Download(file.file, file.size, file.sha256, addresses)


def debian_file(package: DebianPackage, time: str) -> Download:
    def addresses() -> Iterator[Address]:
        mirrors = settings.debian_mirrors()
        for url in (*mirrors.urls, *settings.debian_snapshots(time)):
            yield f"{url}/{package.folder}/{quote(package.file)}", mirrors.transport

    fix = (
        f"{settings.DEBIAN_MIRROR_FIX} If Debian has replaced the file since, set "
        "ENVBUILD_DEBIAN_SNAPSHOT to a snapshot archive, or run `envbuild lock RECIPE --upgrade`."
    )
    return Download(package.file, package.size, package.sha256, addresses, fix)
