"""The image as a squashfs that Enroot and Pyxis start."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

from envbuild.core.errors import EnvbuildError
from envbuild.core.files import replacing
from envbuild.core.oci import parse_env
from envbuild.core.tars import TarMember, bytes_member, small_tar
from envbuild.engine.image import Image
from envbuild.ship.publish.base import whole_image
from envbuild.ship.publish.flatten import flattened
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
    """Return the path of a mksquashfs that can read a tar from its standard input."""
    program = find_program(["mksquashfs"], _HOW_TO_GET)
    if not re.search(r"^\s*-tar\b", help_text(program, "-help-all"), re.MULTILINE):
        raise EnvbuildError(f"{program} is too old to read a tar", _HOW_TO_GET)
    return program


def write_squashfs(image: Image, cache: Cache, path: Path, *, program: str) -> None:
    """Merge the image's layers and Enroot's files, and stream them into mksquashfs."""
    layers, config = whole_image(image, cache)
    with cache.scratch("squashfs") as scratch, replacing(path.absolute()) as draft:
        enroot_layer = scratch / "enroot"
        enroot_layer.write_bytes(small_tar(_enroot_files(json.loads(config)["config"])))
        layer_paths = [layer.write_tar(scratch / str(n)) for n, layer in enumerate(layers)]
        argv = [program, "-", draft.name, *_OPTIONS.split()]
        with flattened([*layer_paths, enroot_layer]) as tree:
            # mksquashfs 4.5 ignores -root-time for a tar. This caps the root's time, and no file's.
            env = {**os.environ, "SOURCE_DATE_EPOCH": str(tree.newest_time())}
            feed_tool(argv, scratch, env, tree.write)


def _enroot_files(settings: dict[str, Any]) -> list[TarMember]:
    """Return the files that Enroot reads in place of an image's configuration."""
    environment = ""
    script = "#!/bin/sh\n"
    for name, value in parse_env(settings).items():
        would_change = _ENROOT_WOULD_CHANGE.search(value)
        # Enroot runs /etc/rc in a login shell, whose /etc/profile has replaced PATH by then.
        if would_change or name == "PATH":
            script += f"export {shlex.quote(f'{name}={value}')}\n"
        if not would_change:
            environment += f"{name}={value}\n"
    entry_point = settings.get("Entrypoint") or []
    default_command = settings.get("Cmd") or []
    if not entry_point and not default_command:
        default_command = ["/bin/sh"]
    script += f'[ "$#" -gt 0 ] || set -- {shlex.join(default_command)}\n'
    script += f'{shlex.join(["exec", *entry_point])} "$@"\n'
    return [
        bytes_member("etc/environment", environment.encode()),
        bytes_member("etc/fstab", b""),
        bytes_member("etc/rc", script.encode(), mode=0o755),
    ]
