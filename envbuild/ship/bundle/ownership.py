"""Tell envbuild's own tars, volumes and join scripts from a user's files of the same names."""

import os
import tarfile
from pathlib import Path

from envbuild.ship.bundle.manifest import SUMS
from envbuild.ship.bundle.volumes import join_script, listed_volumes, volume_path, volumes_of


def foreign_files(whole: Path, *, split: bool) -> list[Path]:
    """Return the files that writing the tar `whole` would replace, and that are not envbuild's."""
    if not split:
        if os.path.lexists(whole) and not _starts_like_a_bundle(whole):
            return [whole]
        return []
    script = join_script(whole)
    listed = listed_volumes(whole)
    foreign = []
    if os.path.lexists(script) and not listed:
        foreign.append(script)
    if not _starts_like_a_bundle(volume_path(whole, 1)):
        for number, volume in volumes_of(whole).items():
            if number not in listed:
                foreign.append(volume)
    return foreign


def _starts_like_a_bundle(path: Path) -> bool:
    """Return whether a file begins as envbuild's tars do.

    Only the first header is read, so that a bundle which was cut short can still be replaced.
    """
    if not path.is_file():
        return False
    with path.open("rb") as file:
        try:
            first = tarfile.TarFile(fileobj=file).next()
        except tarfile.TarError:
            return False
    # envbuild writes the list of hashes first, and gives no file an owner.
    return first is not None and first.name.partition("/")[2] == SUMS and not first.uname
