"""Leave out of a bundle's sources the files that merely lie in a checkout."""

import hashlib
import re
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from envbuild.core.events import note, some_of
from envbuild.core.files import sha256_of
from envbuild.source.ignored import repository_of, tracked_files
from envbuild.source.packaging.listing import SourceListing

# Where tools keep logins. These stay behind also where git tracks them, or there is no git.
_LOGINS = re.compile(
    r"(.*/)?(\.(aws|azure|docker|gnupg|kaggle|kube|ssh)/.*|kaggle\.json|\.npmrc|\.pgpass"
    r"|(secrets?|credentials?|tokens?)(\.(ya?ml|json|toml|ini|txt))?)"
)
_MOST_NAMED = 10


def _tracked_in(repository: Path) -> set[Path]:
    return {repository / name for name in tracked_files(repository)}


def _names_and_hashes(wheels: Sequence[Path]) -> tuple[set[str], set[str]]:
    """Return the paths and the hashes of the files in the wheels."""
    names, hashes = set(), set()
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            for name in archive.namelist():
                names.add(name)
                hashes.add(hashlib.sha256(archive.read(name)).hexdigest())
    return names, hashes


def without_untracked_files(
    listing: SourceListing, package: str, wheels: Sequence[Path]
) -> SourceListing:
    """Keep what git tracks, what the build reads, and what it has put into one of `wheels`."""
    tracked_in = cache(_tracked_in)
    installed_names, installed_hashes = _names_and_hashes(wheels)

    def is_installed(name: str) -> bool:
        # A patch changes a file's hash, and `package_dir` changes its path.
        parts = name.split("/")
        endings = ("/".join(parts[start:]) for start in range(len(parts)))
        if not installed_names.isdisjoint(endings):
            return True
        return sha256_of(listing.files[name]) in installed_hashes

    kept = {}
    left_out = []
    for name, path in listing.files.items():
        repository = repository_of(path.parent)
        is_tracked = repository is None or path in tracked_in(repository)
        if _LOGINS.fullmatch(name):
            is_kept = is_installed(name)
        else:
            is_kept = is_tracked or name in listing.needed or is_installed(name)
        if is_kept:
            kept[name] = path
        else:
            left_out.append(name)
    if left_out:
        shown = some_of(left_out, _MOST_NAMED)
        note(f"{package}: left out of the bundle as private or not tracked by git: {shown}")
    return replace(listing, files=kept)
