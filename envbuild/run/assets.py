"""Make a lock's assets work in `run` with no step by the user."""

import os
from collections.abc import Mapping
from pathlib import Path

from envbuild.build.assets.layout import MODULE, OTHER_HUB_CACHES, ROOT
from envbuild.core.events import note, warn
from envbuild.core.processes import run_program
from envbuild.engine.protocol import Launcher
from envbuild.lock.model import Lock


def without_other_caches(variables: Mapping[str, str], lock: Lock) -> dict[str, str]:
    """Drop the user's variables that would lead Hugging Face's libraries past the locked models."""
    hidden = OTHER_HUB_CACHES if any(asset.kind == "hf" for asset in lock.assets) else ()
    return {name: value for name, value in variables.items() if name not in hidden}


def link_assets(
    lock: Lock, project: Path, launcher: Launcher, prefix: str, env: Mapping[str, str]
) -> None:
    """Link the files that the code opens by path into the project. `prefix` is as seen inside."""
    missing = {}
    for asset in lock.assets:
        if asset.kind in ("url", "path"):
            for file in asset.files:
                if not _is_in_place(project / file.path, file.size, prefix):
                    missing[project / file.path] = file.size
    if not missing:
        return
    targets_before = {path: _link_target(path) for path in missing}
    argv = [*launcher.plain, f"{prefix}/bin/python", "-Im", MODULE, "link", str(project)]
    result = run_program(argv, env=env)
    if result.returncode:
        warn(f"the assets could not be linked: {result.stderr.strip()}")
        return
    for path, size in sorted(missing.items()):
        if _link_target(path) != targets_before[path]:
            note(f"linked {path}")
        elif not path.is_file() or path.stat().st_size != size:
            warn(f"{path} is not the locked asset, and is left as it is")


def _link_target(path: Path) -> str | None:
    return os.readlink(path) if path.is_symlink() else None


def _is_in_place(path: Path, size: int, prefix: str) -> bool:
    """Return whether a path links to this environment's asset, or is the user's own copy of it."""
    if path.is_symlink() and os.readlink(path).startswith(f"{prefix}/{ROOT}/"):
        return True
    is_own_file = path.is_file() and f"/{ROOT}/" not in os.path.realpath(path)
    return is_own_file and path.stat().st_size == size
