"""A plain name for a prefix in the cache, whose own path packages could not hold."""

import hashlib
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from envbuild.core.errors import EnvbuildError, Location

# conda's placeholder has 255 bytes; at 300, python itself crashes.
LONGEST_PREFIX = 250
# Not TMPDIR, which may be no plainer, and which differs between the jobs that share a cache.
_TEMPORARY = Path("/tmp")
# What install.sh accepts. Python gives a byte that is not UTF-8 as a surrogate.
_PLAIN = re.compile(r"[A-Za-z0-9_./+@\x80-\ud7ff\ue000-\U0010ffff-]+")


def installable_path(prefix: Path) -> Path:
    """Return the prefix if packages can hold its path, and otherwise a short link to it.

    The link's path is always the same for one prefix, and the link is made when it is missing.
    """
    prefix = prefix.absolute()
    if _PLAIN.fullmatch(str(prefix)) and len(os.fsencode(prefix)) <= LONGEST_PREFIX:
        return prefix
    folder = _TEMPORARY / f"envbuild-{os.getuid()}"
    link = folder / hashlib.sha256(os.fsencode(prefix)).hexdigest()[:16]
    prefix.mkdir(parents=True, exist_ok=True)
    try:
        _make_private_folder(folder)
        _drop_dead_links(folder)
        with suppress(FileExistsError):
            link.symlink_to(prefix)
    except OSError as error:
        raise EnvbuildError(
            f"packages cannot hold this path, and {folder} cannot take a link to it: "
            f"{error.strerror}",
            "Set ENVBUILD_CACHE to a short path of letters, digits and _ . + @ -.",
            Location(str(prefix)),
        ) from None
    return link


def _make_private_folder(folder: Path) -> None:
    """Create the links' folder, and refuse one that someone else can write to.

    Whoever can change a link there chooses the Python that runs.
    """
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise PermissionError(0, "it is not yours alone")


def _drop_dead_links(folder: Path) -> None:
    for link in folder.iterdir():
        if link.is_symlink() and not os.path.exists(link):
            link.unlink(missing_ok=True)
