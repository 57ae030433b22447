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
    hidden = OTHER_HUB_CACHES if any(asset.kind == "hf" for asset in lock.assets) else ()
    return {name: value for name, value in variables.items() if name not in hidden}


def link_assets(
    lock: Lock, project: Path, launcher: Launcher, prefix: str, env: Mapping[str, str]
) -> None:
    """Link the files that the code opens by path into the project. `prefix` is as seen inside."""

    def is_in_place(path: Path, size: int) -> bool:
        if path.is_symlink() and os.readlink(path).startswith(f"{prefix}/{ROOT}/"):
            return True
        is_own_file = path.is_file() and f"/{ROOT}/" not in os.path.realpath(path)
        return is_own_file and path.stat().st_size == size

    files = (file for one in lock.assets if one.kind in ("url", "path") for file in one.files)
    if all(is_in_place(project / file.path, file.size) for file in files):
        return
    argv = [*launcher.plain, f"{prefix}/bin/python", "-Im", MODULE, "link", str(project)]
    for line in run_program(argv, env=env).stderr.splitlines():
        (note if line.startswith("linked") else warn)(line.removeprefix("warning: "))
