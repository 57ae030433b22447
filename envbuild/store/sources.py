"""Get the files of a package that is built from source."""

from pathlib import Path

from envbuild.core.errors import InputError
from envbuild.core.resources import shipped
from envbuild.lock.model import Source
from envbuild.store import git
from envbuild.store.addresses import index_file, indexed_wheel
from envbuild.store.downloads import Download, Downloader
from envbuild.store.settings import pip_mirrors


def obtain(source: Source, location: str | None, python: str, downloader: Downloader) -> Path:
    """Return the folder, archive or wheel of a source, after downloading it if need be.

    `location` is what a lock cannot hold: a path, or the address with its credentials.
    """
    address = location or source.address
    if source.sdist:
        return downloader.fetch(index_file(source.sdist, python))
    if not address:
        fix = "Its entry is not on this machine. Add the entry, or name the files with --source."
        raise InputError(f"the lock does not say where {source.name} is", fix)
    if source.commit:
        return git.export(downloader, address, source.commit)
    if source.kind == "wheels" and source.download:
        return downloader.fetch(indexed_wheel(source.download, address))
    if file := source.download:
        addresses = [(address, pip_mirrors().transport)]
        return downloader.fetch(Download(file.file, file.size, file.sha256, lambda: addresses))
    path = shipped("extensions") / address if source.kind == "shipped" else Path(address)
    if not path.exists():
        fix = "Correct `path`; it counts from the recipe's folder."
        raise InputError(f"{source.name}: there is nothing at {path}", fix)
    return path
