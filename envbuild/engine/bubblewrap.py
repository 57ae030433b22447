"""Confine a command with bubblewrap, which gives it namespaces of its own."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from envbuild.engine.access import Command, Launch, links_to


def _mount_options(command: Command) -> list[str]:
    """Return the options that show each path in its own place, with the links that lead to it."""
    bind_options: dict[Path, str] = {}
    links: list[Path] = []
    for option, paths in (
        ("--ro-bind", command.read_only),  # this also covers what is mounted below a folder
        ("--bind", command.writable),
        ("--dev-bind", command.devices),
    ):
        for path in filter(os.path.exists, paths):
            bind_options[path.resolve()] = option
            links += links_to(path)
    arguments = []
    # Sorted, so that a folder comes before those in it.
    for path, option in sorted(bind_options.items()):
        arguments += [option, str(path), str(path)]
    for link in sorted(set(links)):
        if not any(link.is_relative_to(mounted) for mounted in bind_options):
            arguments += ["--symlink", os.readlink(link), str(link)]
    return arguments


@contextmanager
def launch(command: Command, elsewhere: Mapping[Path, str] | None = None) -> Iterator[Launch]:
    """Yield how to start bubblewrap for a command. It reads its options from an open file.

    `elsewhere` are folders to show, read-only, in another place than their own.
    """
    # Without --cap-drop, root would keep the right to mount the folders again, writable.
    arguments = ["--unshare-all", "--cap-drop", "ALL", "--die-with-parent"]
    arguments += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    for folder, place in (elsewhere or {}).items():
        arguments += ["--ro-bind", str(folder), place]
    arguments += _mount_options(command)
    arguments += ["--remount-ro", "/", "--chdir", str(command.cwd)]
    for name, value in {"HOME": "/tmp", **command.variables}.items():
        arguments += ["--setenv", name, value]
    with tempfile.TemporaryFile() as file:
        file.write(b"".join(os.fsencode(argument) + b"\0" for argument in arguments))
        file.seek(0)
        program = shutil.which("bwrap") or "bwrap"
        # No variables, because the command can read those of bubblewrap's own process.
        yield Launch([program, "--args", str(file.fileno()), *command.argv], {}, [file.fileno()])
