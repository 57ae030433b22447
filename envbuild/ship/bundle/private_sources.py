"""Leave out of a bundle's sources the files that hold secrets, and those that git ignores."""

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
_SETTINGS_SUFFIXES = (".yaml", ".yml", ".json", ".txt", ".cfg", ".conf", ".ini", ".toml", ".sh", "")
_LARGEST_SETTINGS = 1 << 20
_MOST_NAMED = 5


def without_private_files(listing: SourceListing, package: str) -> SourceListing:
    """Drop keys; and, unless the build needs them, ignored files and files with a password."""
    top = listing.root / listing.folder
    ignores = GitIgnores(listing.root, top)

    def is_ignored(path: Path) -> bool:
        folders = [folder for folder in path.parents if not top.is_relative_to(folder)]
        if any(ignores.match(folder, is_folder=True) for folder in folders):
            return True
        return ignores.match(path, is_folder=False)

    def is_private(name: str, path: Path) -> bool:
        folder, basename = posixpath.split(name)
        if _SECRET_FILE.fullmatch(basename):
            return True
        is_in_package = posixpath.join(folder, "__init__.py") in listing.files
        if name in listing.needed or (is_in_package and basename.endswith(".py")):
            return False
        return is_ignored(path) or _holds_credentials(path)

    kept = {name: path for name, path in listing.files.items() if not is_private(name, path)}
    if private := sorted(listing.files.keys() - kept.keys()):
        shown = ", ".join(private[:_MOST_NAMED])
        if len(private) > _MOST_NAMED:
            shown += ", ..."
        note(f"{package}: left out of the bundle as private or ignored by git: {shown}")
    return replace(listing, files=kept)


def _holds_credentials(path: Path) -> bool:
    """Return whether this is a settings file with a password or a token in it."""
    if suffix_of(path.name) not in _SETTINGS_SUFFIXES or path.stat().st_size > _LARGEST_SETTINGS:
        return False
    text = path.read_text(errors="replace")
    return mask_credentials(text) != text
