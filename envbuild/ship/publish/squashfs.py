"""The image as a squashfs that Enroot and Pyxis start."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

from envbuild.core.errors import EnvbuildError
from envbuild.core.files import replacing
from envbuild.engine.image import Image
from envbuild.ship.publish.base import variables_of, whole_image
from envbuild.ship.publish.flatten import flattened, small_layer
from envbuild.ship.publish.programs import feed_tool, find_program, help_text
from envbuild.store.cache import Cache

_HOW_TO_GET = (
    "Install squashfs-tools 4.5 or later: `apt-get install squashfs-tools`, "
    "`dnf install squashfs-tools`, or conda-forge's package of that name."
)
_OPTIONS = (
    "-tar -noappend -no-progress -comp zstd -Xcompression-level 3 -mem 256M "
    "-root-time 0 -root-mode 755 -root-uid 0 -root-gid 0"
)
# Enroot reads one line, expands ${NAME} from the host, and strips quotes around the value.
_ENROOT_WOULD_CHANGE = re.compile(r"""[\r\n]|\$\{|^["']""")


def find_mksquashfs() -> str:
    program = find_program(["mksquashfs"], _HOW_TO_GET)
    if not re.search(r"^\s*-tar\b", help_text(program, "-help-all"), re.MULTILINE):
        raise EnvbuildError(f"{program} is too old to read a tar", _HOW_TO_GET)
    return program


def write_squashfs(image: Image, cache: Cache, path: Path, *, program: str) -> None:
    layers, configuration = whole_image(image, cache)
    with cache.scratch("squashfs") as scratch, replacing(path.absolute()) as draft:
        enroot = small_layer(_enroot_files(json.loads(configuration)["config"]), scratch / "enroot")
        tars = [*(layer.path for layer in layers), enroot]
        argv = [program, "-", draft.name, *_OPTIONS.split()]
        with flattened(tars) as tree:
            # mksquashfs 4.5 ignores -root-time for a tar. This caps the root's time, and no file's.
            env = {**os.environ, "SOURCE_DATE_EPOCH": str(tree.newest_time())}
            feed_tool(argv, scratch, env, tree.write)


def _enroot_files(settings: dict[str, Any]) -> dict[str, tuple[int, str]]:
    """Enroot knows nothing of an image's configuration; it reads these files in its place."""
    environment, script = [], ["#!/bin/sh"]
    for name, value in variables_of(settings).items():
        is_awkward = _ENROOT_WOULD_CHANGE.search(value)
        # Enroot runs /etc/rc in a login shell, whose /etc/profile has replaced PATH by then.
        if is_awkward or name == "PATH":
            script.append(f"export {shlex.quote(f'{name}={value}')}")
        if not is_awkward:
            environment.append(f"{name}={value}\n")
    entry_point = settings.get("Entrypoint") or []
    command = settings.get("Cmd") or ([] if entry_point else ["/bin/sh"])
    script += [
        f'[ "$#" -gt 0 ] || set -- {shlex.join(command)}',
        f'{shlex.join(["exec", *entry_point])} "$@"\n',
    ]
    return {
        "etc/environment": (0o644, "".join(environment)),
        "etc/fstab": (0o644, ""),
        "etc/rc": (0o755, "\n".join(script)),
    }
