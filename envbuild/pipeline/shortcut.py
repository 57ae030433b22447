"""Answer a repeated `make` from its last output, before any library is loaded.

It only spares the work of `record`, which judges by content: any doubt here means going there.
"""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from envbuild.core.files import key_of, write_whole
from envbuild.core.resources import PACKAGE
from envbuild.core.watch import Watched, mark_of
from envbuild.engine.peek import has_image_id
from envbuild.store.place import BUILDS, cache_root

FORMAT = 1


class Grounds:
    """What the results of one command rest on."""

    def __init__(self, watched: Watched) -> None:
        self.watched = watched
        self.names: list[str] = []
        # Docker's socket, an image's name, and its id.
        self.images: list[tuple[str, str, str]] = []
        # Cache entries, which pruning must see as used.
        self.entries: list[str] = []


def machine() -> list[object]:
    """The smoke test's result belongs to these."""
    return [
        os.uname().nodename,
        os.path.exists("/dev/nvidiactl"),
        os.getenv("CUDA_VISIBLE_DEVICES"),
    ]


def _path(arguments: Sequence[str]) -> Path:
    return cache_root() / BUILDS / key_of(os.getcwd(), list(arguments), machine())


def _circumstances() -> str:
    """Any variable may be a setting, and the terminal's width shapes the output."""
    width = os.get_terminal_size(sys.stdout.fileno()).columns if sys.stdout.isatty() else None
    return key_of(FORMAT, str(PACKAGE), os.getuid(), dict(os.environ), width)


def keep(arguments: Sequence[str], grounds: Grounds, output: str) -> None:
    if not grounds.watched.dependable:
        return
    with suppress(OSError):  # the build stands without it
        kept = {
            "format": FORMAT,
            "circumstances": _circumstances(),
            "marks": grounds.watched.marks,
            "images": grounds.images,
            "entries": grounds.entries,
            "names": grounds.names,
            "output": output,
        }
        write_whole(_path(arguments), json.dumps(kept))


def recall(arguments: Sequence[str]) -> tuple[list[str], str] | None:
    """The environments' names and what the command printed, if all of it still holds."""
    try:
        kept = json.loads(_path(arguments).read_bytes())
        if not (
            kept["circumstances"] == _circumstances()
            and all(mark_of(path) == mark for path, mark in kept["marks"].items())
            and all(has_image_id(*image) for image in kept["images"])
        ):
            return None
        for entry in kept["entries"]:
            with suppress(PermissionError):  # another user's
                os.utime(entry)
        return list(kept["names"]), str(kept["output"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
