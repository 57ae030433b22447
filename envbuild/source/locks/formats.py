"""Tell which tool wrote a file, by its content, and read it."""

import re
from collections.abc import Callable
from functools import partial

import yaml

from envbuild.core.errors import InputError, Location
from envbuild.source.locks import conda_locks, pip_locks
from envbuild.source.locks.model import Pins
from envbuild.source.locks.pip_locks import MarkerTest

# Each reader, by a pattern that only its files match.
_FOR_ONE_PYTHON = {
    r"(?m)^@EXPLICIT\b": conda_locks.read_explicit_list,
    r"\A(#.*\n|---\n|\n)*version: +\d+\s*\n(platforms|environments):": conda_locks.read_pixi_lock,
    r"(?m)^metadata:\n +content_hash:": conda_locks.read_conda_lock,
    r"(?m)^(# Name +Version +Build|Package +Version\b.*\n---)": conda_locks.read_table,
}
_TABLE_OF_A_PACKAGE = re.compile(r"(?m)^\[\[ *packages? *\]\]")
_PIN = re.compile(r"(-e +)?(?P<name>[\w.-]+)(\[[^]]*\])? *(===? *\d|@ )|-e ")
_CONDA_PIN = re.compile(r"(?P<name>[\w.+-]+)=\d[^=]*=\S+$")
# A list of this many pins is a freeze even without torch.
_PINS_OF_A_FREEZE = 30


def is_lock(content: str) -> bool:
    """Return whether `read_lock` knows this text's format."""
    try:
        return _reader_of(content, holds=bool) is not None
    except (ValueError, RecursionError):  # it is a damaged one, and `read_lock` says where
        return True


def _reader_of(content: str, holds: MarkerTest) -> Callable[[str, str], Pins] | None:
    """Choose the reader of a text. A lock in TOML is known by its keys."""
    for mark, read in _FOR_ONE_PYTHON.items():
        if re.search(mark, content):
            return read
    if re.search(r'"pipfile-spec"\s*:', content):
        return partial(pip_locks.read_pipfile_lock, holds=holds)
    try:
        document = pip_locks.parse_toml(content)
    except (ValueError, RecursionError):
        if _TABLE_OF_A_PACKAGE.search(content):
            raise
        return None
    metadata = document.get("metadata")
    if "lock-version" in document:
        return partial(pip_locks.read_pylock, holds=holds)
    if isinstance(metadata, dict) and "content-hash" in metadata:
        return partial(pip_locks.read_poetry_lock, holds=holds)
    if "version" in document and "requires-python" in document:
        return partial(pip_locks.read_uv_lock, holds=holds)
    return None


def is_freeze(content: str) -> bool:
    """Return whether a text is the output of `pip freeze`, pip-compile or `conda list -e`."""
    names = []
    for line in content.split("\n"):
        line = line.strip()
        if pin := _PIN.match(line) or _CONDA_PIN.match(line):
            names.append(pin["name"])
        elif line and not line.startswith(("#", "-", "./")):
            return False
    return "torch" in names or "pytorch" in names or len(names) >= _PINS_OF_A_FREEZE


def read_lock(file: str, content: str, holds: MarkerTest) -> Pins:
    """Read a lock for the Python and the system that `holds` judges markers for."""
    fix = "Write it again with the tool that made it."
    try:
        if read := _reader_of(content, holds):
            return read(file, content)
    except (ValueError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split("\n")[0].split())
        raise InputError(f"it cannot be read: {cause}", fix, Location(file)) from None
    except (LookupError, TypeError, AttributeError, RecursionError):
        cause = "it cannot be read: an entry is missing or has the wrong type"
        raise InputError(cause, fix, Location(file)) from None
    raise InputError("it is no lock of a known format", fix, Location(file))
