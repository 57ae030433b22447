"""Find the names of the variables that a project's code or a command may read."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from envbuild.source.checkout import Checkout, is_code, suffix_of

_SCRIPTS = (".sh", ".bash", ".sbatch", ".slurm", ".ipynb", ".yaml", ".yml", ".toml", ".gin")
# "NAME" in Python or C, $NAME and ${NAME} in a script, and ${oc.env:NAME} in Hydra's files.
_IN_CODE = re.compile(rb"""["']([A-Za-z_]\w*)\\?["']|(?:\$\{?|env:)([A-Za-z_]\w*)""")
# These bound the time that `run` takes to start in a very large folder.
_MOST_ENTRIES = 50_000
_MOST_BYTES = 50 << 20
_LARGEST_FILE = 4 << 20


def _code_files(roots: Iterable[Path]) -> Iterator[Path]:
    """Yield the code under `roots`, the shallowest first, without data sets and environments.

    Links are followed and files that git ignores count, since the command can run those too.
    """
    waiting = deque((Checkout(root), "") for root in roots)
    folders_seen: set[str] = set()
    entry_count = 0
    while waiting and entry_count < _MOST_ENTRIES:
        checkout, folder = waiting.popleft()
        real_folder = os.path.realpath(checkout.root / folder)
        if real_folder in folders_seen:
            continue
        folders_seen.add(real_folder)
        for entry in checkout.build_entries(folder):
            entry_count += 1
            if entry.is_folder:
                if not checkout.holds_data(entry.name):
                    waiting.append((checkout, entry.name))
            elif is_code(entry.basename) or suffix_of(entry.basename) in _SCRIPTS:
                yield checkout.root / entry.name


def mentioned_names(command: Sequence[str], roots: Iterable[Path]) -> set[str]:
    """Return the command's words, and the names in its scripts and in the code under `roots`."""
    names = set(re.findall(r"[A-Za-z_]\w*", " ".join(command)))
    bytes_read = 0
    # Any word of the command may be a script's path.
    for file in chain((Path(word) for word in command), _code_files(roots)):
        content = _read_small_file(file)
        for quoted, expanded in set(_IN_CODE.findall(content)):
            names.add((quoted or expanded).decode())
        bytes_read += len(content)
        if bytes_read > _MOST_BYTES:
            break
    return names


def _read_small_file(file: Path) -> bytes:
    """Return a file's content, or nothing if it is large, unreadable or not a file."""
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= _LARGEST_FILE:
            return file.read_bytes()
    return b""
