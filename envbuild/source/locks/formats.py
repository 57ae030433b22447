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
_FOR_SEVERAL_PYTHONS = {
    r'(?m)^lock-version = "\d.*\n(?:.*\n){0,9}?created-by': pip_locks.read_pylock,
    r"(?m)^content-hash = ": pip_locks.read_poetry_lock,
    r"(?m)\Aversion = \d+\n(revision|requires-python) = ": pip_locks.read_uv_lock,
    r'"pipfile-spec":': pip_locks.read_pipfile_lock,
}
_FOR_ONE_PYTHON = {
    r"(?m)^@EXPLICIT\b": conda_locks.read_explicit_list,
    r"(?m)\Aversion: \d+\n(platforms|environments):": conda_locks.read_pixi_lock,
    r"(?m)^metadata:\n +content_hash:": conda_locks.read_conda_lock,
    r"(?m)^(# Name +Version +Build|Package +Version\b.*\n---)": conda_locks.read_table,
}
_PIN = re.compile(r"(-e +)?(?P<name>[\w.-]+)(\[[^]]*\])? *(===? *\d|@ )|-e ")
_CONDA_PIN = re.compile(r"(?P<name>[\w.+-]+)=\d[^=]*=\S+$")
# A list of this many pins is a freeze even without torch.
_PINS_OF_A_FREEZE = 30


def is_lock(content: str) -> bool:
    """Return whether `read_lock` knows this text's format."""
    return any(re.search(mark, content) for mark in (*_FOR_SEVERAL_PYTHONS, *_FOR_ONE_PYTHON))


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
    readers: dict[str, Callable[[str, str], Pins]] = dict(_FOR_ONE_PYTHON)
    for mark, reader in _FOR_SEVERAL_PYTHONS.items():
        readers[mark] = partial(reader, holds=holds)
    fix = "Write it again with the tool that made it."
    try:
        for mark, read in readers.items():
            if re.search(mark, content):
                return read(file, content)
    except (ValueError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split("\n")[0].split())
        raise InputError(f"it cannot be read: {cause}", fix, Location(file)) from None
    except (LookupError, TypeError, AttributeError, RecursionError):
        cause = "it cannot be read: an entry is missing or has the wrong type"
        raise InputError(cause, fix, Location(file)) from None
    raise InputError("it is no lock of a known format", fix, Location(file))
