"""Move the pip layers and the one shared home that earlier releases kept in the cache."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.events import note, warn
from envbuild.core.files import key_of, link_or_copy, locked, remove_tree, write_whole
from envbuild.run.workspace import Workspace, data_root, private_folder

_SHARED_HOME = "shared-home"
# Settings and tokens are small, and must not stay shared. Weights are large.
_SMALLEST_LINKED = 1 << 20


def _special_files(folder: str, names: list[str]) -> list[str]:
    """Return the sockets and pipes among `names`, which hold no data and cannot be copied."""
    special = []
    for name in names:
        path = Path(folder, name)
        if not (path.is_symlink() or path.is_file() or path.is_dir()):
            special.append(name)
    return special


def _copy_whole(source: Path, target: Path, copy: Callable[[str, str], object]) -> None:
    """Copy a folder so that `target` appears only when it is complete."""
    draft = target.with_name(f".{target.name}.partial")
    remove_tree(draft)
    try:
        shutil.copytree(source, draft, symlinks=True, ignore=_special_files, copy_function=copy)
    except OSError as error:
        remove_tree(draft)
        cause = f"the folder cannot be copied to {target}: {str(error)[:300]}"
        fix = "Nothing was lost. Make room there, or set XDG_DATA_HOME to a folder that has it."
        raise EnvbuildError(cause, fix, Location(str(source))) from None
    draft.rename(target)


def _move(source: Path, target: Path) -> None:
    """Move a folder, also to another disk. What is at `target` already is never replaced."""
    if target.exists():  # the user has two caches
        spare = target.with_name(f"{target.name}-{os.urandom(4).hex()}")
        warn(f"{target} exists, so {source} is kept as {spare}, and is not used")
        target = spare
    try:
        source.rename(target)
    except OSError:  # another file system
        _copy_whole(source, target, shutil.copy2)
        remove_tree(source)
    target.chmod(0o700)


def moved_mark(cache: Path) -> Path:
    """Return the file that says that this cache's folders have been moved."""
    return data_root() / "moved" / key_of(str(cache))[:16]


def move_out_of_cache(cache: Path) -> None:
    """Move this user's folders to the data folder, once for each cache."""
    layers = cache / f"pip-{os.getuid()}"
    home = cache / f"home-{os.getuid()}"
    if moved_mark(cache).exists() or not (layers.exists() or home.exists()):
        return
    root = private_folder(data_root())
    with locked(root / ".moving"):
        if home.exists():
            _move(home, root / _SHARED_HOME)
        for layer in sorted(layers.glob("*")):
            workspace = Workspace(layer.name)
            workspace.create(used_shared_home=True)
            _move(layer, workspace.pip)
        remove_tree(layers)
        write_whole(moved_mark(cache), os.fsencode(cache) + b"\n")
    note(f"the home and the pip layers of `run` have moved from the cache to {root}")


def _copy_or_link(source: str, target: str) -> None:
    if os.path.getsize(source) < _SMALLEST_LINKED:
        shutil.copy2(source, target)
    else:
        link_or_copy(Path(source), Path(target))


def prepare_home(workspace: Workspace) -> Path:
    """Return the recipe's own home. One that used the shared home keeps what it saw there."""
    shared = data_root() / _SHARED_HOME
    with locked(workspace.folder / ".copying"):
        if not workspace.home.exists() and workspace.about().used_shared_home and shared.exists():
            _copy_whole(shared, workspace.home, _copy_or_link)
            note(f"this recipe now has a home of its own, which starts as a copy of {shared}")
    return private_folder(workspace.home)
