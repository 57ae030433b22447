"""Keep what a recipe's commands write, in a folder that only the user can open.

runs/NAME-HASH/about.json   the format's version, and the recipe
runs/NAME-HASH/pip          the pip layer
runs/NAME-HASH/home         a container's home
runs/NAME-HASH/tmp          its /tmp, and likewise var-tmp
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs.unix import Unix
from pydantic import ValidationError

from envbuild.core.errors import InputError, Location
from envbuild.core.events import note, some_of
from envbuild.core.files import key_of, write_whole
from envbuild.core.report import Record

FORMAT = 1
# The folders in which any program expects to be able to write, and where each is kept.
_TEMPORARY = {"/tmp": "tmp", "/var/tmp": "var-tmp"}
_MOST_LISTED = 20_000
_MOST_NAMED = 3


class About(Record):
    """The content of a workspace's about.json."""

    format: int = FORMAT
    recipe: str | None = None
    # Whether the recipe ran when all recipes shared one home, and so starts from a copy of it.
    used_shared_home: bool = False


def data_root() -> Path:
    """Return envbuild's data folder. Unlike the cache, it holds what cannot be made again."""
    return Unix("envbuild").user_data_path


def private_folder(folder: Path) -> Path:
    """Make a folder if it is missing, close it to other users, and return it."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    return folder


class Workspace:
    """One recipe's folder under `runs`."""

    def __init__(self, key: str) -> None:
        self.folder = data_root() / "runs" / key
        self.home = self.folder / "home"
        self.pip = self.folder / "pip"
        self._about = self.folder / "about.json"

    @classmethod
    def of(cls, name: str, recipe: Path) -> "Workspace":
        """Return a recipe's workspace. Recipes of one name in different files do not share it."""
        return cls(f"{name}-{key_of(str(recipe))[:8]}")

    def about(self) -> About:
        """Read the folder's description, and refuse one that a newer envbuild wrote."""
        if not self._about.exists():
            return About()
        where = Location(str(self._about))
        try:
            about = About.model_validate_json(self._about.read_bytes())
        except ValidationError:
            fix = "Delete it. The files beside it are kept."
            raise InputError("the file is damaged", fix, where) from None
        if about.format > FORMAT:
            cause = f"the folder has format {about.format}, and this envbuild reads up to {FORMAT}"
            raise InputError(cause, "Upgrade envbuild.", where)
        return about

    def create(self, **facts: str | bool) -> None:
        """Make the folder if it is missing, and add `facts` to its description."""
        for folder in (data_root(), self.folder):
            private_folder(folder)
        about = self.about().model_copy(update=facts)
        write_whole(self._about, about.model_dump_json(indent=2) + "\n")

    def temporary_mounts(self, mounted: Collection[Path]) -> dict[Path, str]:
        """Return the folders that stand for /tmp and /var/tmp, unless the user's own do."""
        mounts = {}
        for path_inside, name in _TEMPORARY.items():
            if Path(path_inside) in mounted:
                continue
            kept = private_folder(self.folder / name)
            mounts[kept] = path_inside
            for folder in mounted:
                # Docker would make these mount points as root, and the user could not delete them.
                if folder.is_relative_to(path_inside):
                    (kept / folder.relative_to(path_inside)).mkdir(parents=True, exist_ok=True)
        return mounts


@contextmanager
def naming_new_files(mounts: dict[Path, str]) -> Iterator[None]:
    """Say where the files are that the block leaves in the container's temporary folders."""
    files_before = {folder: set(_first_files_in(folder)) for folder in mounts}
    yield
    for folder, path_inside in mounts.items():
        added = set(_first_files_in(folder)) - files_before[folder]
        names = sorted(str(file.relative_to(folder)) for file in added)
        if names:
            shown = some_of([repr(name) for name in names], _MOST_NAMED)
            note(f"what the command left in {path_inside} is kept in {folder}: {shown}")


def _first_files_in(folder: Path) -> list[Path]:
    """List the files under a folder, up to a limit that keeps `run` quick."""
    files: list[Path] = []
    for parent, _, names in os.walk(folder):
        files += [Path(parent, name) for name in names]
        if len(files) >= _MOST_LISTED:
            break
    return files[:_MOST_LISTED]
