"""Find what conda-lock.yml needs of each conda package, and an envbuild lock does not hold."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from conda_package_streaming.package_streaming import stream_conda_info

from envbuild.core.events import note
from envbuild.core.files import human_size
from envbuild.core.platform import Platform
from envbuild.lock.model import CondaPackage
from envbuild.store.addresses import conda_file
from envbuild.store.conda_index import CondaIndex
from envbuild.store.downloads import Downloader


class CondaRecord(NamedTuple):
    """The part of a package's repodata that conda-lock.yml repeats."""

    md5: str
    # Match specs, such as "python >=3.9".
    depends: Sequence[str]


def conda_records(
    packages: Sequence[CondaPackage], platform: Platform, downloader: Downloader
) -> dict[str, CondaRecord]:
    """Return each package's record by its sha256, from the channel's repodata.

    Only a file that the channel no longer lists, or lists with no MD5, is downloaded.
    """
    records = {}
    index = CondaIndex(downloader.cache, platform)
    for listed in index.records(package.name for package in packages):
        if listed.sha256 and listed.md5:
            records[listed.sha256.hex()] = CondaRecord(listed.md5.hex(), listed.depends)
    unlisted = [package for package in packages if package.sha256 not in records]
    if unlisted:
        names = ", ".join(package.name for package in unlisted)
        size = human_size(sum(package.size for package in unlisted))
        note(f"the channel lists no MD5 for {names}, so their files are needed ({size})")
        for sha256, path in downloader.fetch_all(map(conda_file, unlisted)).items():
            records[sha256] = _read_record(path)
    return records


def _read_record(package: Path) -> CondaRecord:
    """Work out the record from the package's own file."""
    with package.open("rb") as file:
        md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    return CondaRecord(md5, conda_depends(package))


def conda_depends(package: Path) -> Sequence[str]:
    """Read from a package's own file the match specs of what it needs."""
    with package.open("rb") as file:
        for archive, member in stream_conda_info(package, file):
            if member.name == "info/index.json" and member.isfile():
                return list(json.load(archive.extractfile(member)).get("depends", []))
    return []
