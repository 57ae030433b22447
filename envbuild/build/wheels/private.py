"""Which files of a folder must not travel in a bundle."""

import posixpath
import re
from dataclasses import replace
from pathlib import Path

from envbuild.core.events import note
from envbuild.core.secrets import mask_credentials
from envbuild.source.checkout import suffix_of
from envbuild.source.ignored import GitIgnores
from envbuild.source.packaging.listing import SourceListing

_SECRET_FILE = re.compile(
    r"\.env(\..*|rc)?|\.(netrc|pypirc|git-credentials)|id_\w+sa|id_ed25519|.*\.pem"
)
_SETTINGS = (".yaml", ".yml", ".json", ".txt", ".cfg", ".conf", ".ini", ".toml", ".sh", "")
_LARGEST_SETTINGS = 1 << 20


def without_private_files(listing: SourceListing, package: str) -> SourceListing:
    """Less what git ignores and what holds a password, unless the build reads it."""

    top = listing.root / listing.folder
    ignores = GitIgnores(listing.root, top)

    def is_ignored(path: Path) -> bool:
        folders = (one for one in path.parents if not top.is_relative_to(one))
        in_ignored = any(ignores.match(folder, is_folder=True) for folder in folders)
        return in_ignored or ignores.match(path, is_folder=False)

    def is_private(name: str) -> bool:
        path, (folder, base) = listing.files[name], posixpath.split(name)
        if _SECRET_FILE.fullmatch(base):
            return True
        is_module = base.endswith(".py") and posixpath.join(folder, "__init__.py") in listing.files
        if name in listing.needed or is_module:
            return False
        is_settings = suffix_of(base) in _SETTINGS and path.stat().st_size <= _LARGEST_SETTINGS
        text = path.read_text(errors="replace") if is_settings else ""
        return is_ignored(path) or mask_credentials(text) != text

    if private := set(filter(is_private, listing.files)):
        shown = ", ".join(sorted(private)[:5]) + (", ..." if len(private) > 5 else "")
        note(f"{package}: left out of the bundle as private or ignored by git: {shown}")
    return replace(listing, files={k: v for k, v in listing.files.items() if k not in private})
