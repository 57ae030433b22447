"""Turn the files of a lock into downloads, through this user's mirrors."""

from collections.abc import Iterator
from urllib.parse import quote

from envbuild.lock.model import CondaPackage, DebianPackage, File, IndexFile
from envbuild.store import settings
from envbuild.store.downloads import Address, Download

DEBIAN_SECURITY_FIX = (
    "Set ENVBUILD_DEBIAN_SECURITY_MIRROR to a mirror of debian-security, "
    "or to `none` to lock without security updates."
)


def conda_file(package: CondaPackage) -> Download:
    """Return the download of a conda package from the mirrors of its channel."""

    def addresses() -> Iterator[Address]:
        mirrors = settings.conda_mirrors(package.channel)
        for url in mirrors.urls:
            yield f"{url}/{package.subdir}/{package.file}", mirrors.transport

    return Download(package.file, package.size, package.sha256, addresses)


def index_file(file: IndexFile, python: str) -> Download:
    """Return the download of a wheel or an sdist from pip's indexes, or from PyTorch's."""

    def addresses() -> Iterator[Address]:
        from envbuild.store import indexes, uv

        build = file.index.partition("/")[2]  # cu118 in "pytorch/cu118"
        mirrors = settings.torch_mirror(build) if build else settings.pip_mirrors()
        if not mirrors.urls:  # only uv knows where PyTorch's own index is
            target = (f"--python-version={python}", "--python-platform=linux")
            _, mirrors = uv.torch_releases([f"{file.name}=={file.version}"], build, *target)
        for package in indexes.offered(mirrors, file.name, file.version):
            if uv.file_name(package.url) == file.file:
                yield package.url, mirrors.transport

    return Download(file.file, file.size, file.sha256, addresses)


def indexed_wheel(file: File, index: str) -> Download:
    """Return the download of a wheel from an index that the recipe names for this one package."""

    def addresses() -> Iterator[Address]:
        from envbuild.store import indexes, uv

        transport = settings.pip_mirrors().transport
        for wheel in indexes.wheels_at(index, file.name, transport):
            if uv.file_name(wheel.url) == file.file:
                yield wheel.url, transport

    return Download(file.file, file.size, file.sha256, addresses)


def is_security_update(package: DebianPackage) -> bool:
    """Return whether the file lies in Debian's security archive, which has a pool of its own."""
    return package.folder.startswith("pool/updates/")


def security_mirrors() -> settings.Mirrors:
    """Return the mirrors of the security archive. There are none if the user has said so."""
    mirrors = settings.debian_security_mirrors()
    return settings.Mirrors((), mirrors.transport) if mirrors.urls == ("none",) else mirrors


def debian_file(package: DebianPackage, time: str) -> Download:
    """Return the download of a package. `time` is the lock's `debian_time`."""
    security = is_security_update(package)

    def addresses() -> Iterator[Address]:
        mirrors = security_mirrors() if security else settings.debian_mirrors()
        snapshots = settings.debian_snapshots(package.published or time, security=security)
        for url in (*mirrors.urls, *snapshots):
            yield f"{url}/{package.folder}/{quote(package.file)}", mirrors.transport

    fix = (
        f"{DEBIAN_SECURITY_FIX if security else settings.DEBIAN_MIRROR_FIX} "
        "To lock the files that your mirror has now, run `envbuild lock RECIPE`."
    )
    return Download(package.file, package.size, package.sha256, addresses, fix)
