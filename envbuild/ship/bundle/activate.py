"""`activate` and the module file: the image's variables, at a prefix known only at install."""

import re
import shlex
from collections.abc import Mapping

from envbuild.build.assets.layout import OTHER_HUB_CACHES
from envbuild.core.errors import InputError
from envbuild.core.templates import render
from envbuild.engine.sandbox import PREFIX
from envbuild.lock.model import Lock

# Where an installed environment keeps its probe, lock, licences and system libraries.
RECORDS = "share/envbuild"

# The user's values of these would lead Python or a compiler out of the environment.
CLEARED_VARIABLES = (
    *("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PIP_USER", "VIRTUAL_ENV"),
    *("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"),
)
# The environment's entries lead these lists, and what is harmless of the user's follows.
SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD")

# The image's prefix at the start of a path or of a file:// URL, and not as part of a longer name.
_IMAGE_PREFIX = re.compile(rf"(?<![\w/.]){PREFIX}(?![\w.-])|(?<=://){PREFIX}(?![\w.-])")


def activate_script(variables: Mapping[str, str], name: str, lock: Lock) -> str:
    """Render the script that sets these variables, wherever the bundle is installed."""
    values, cleared = _set_and_cleared(variables)
    python = minor_version(lock.python)
    return render(
        "bundle/activate",
        platform=lock.platform,
        records=RECORDS,
        cleared=cleared,
        variables={key: _shell_word(values[key]) for key in _plain_names(values)},
        first={key: _shell_word(values.get(key, "")) for key in SEARCH_PATHS},
        python=python,
        # What pip compiles fits only one Python, torch and CUDA.
        layer=f"{name}-python{python}-torch{lock.torch.version}-{lock.torch.cuda or 'cpu'}",
    )


def module_file(variables: Mapping[str, str], name: str, lock: Lock) -> str:
    """Render the Lmod module file that sets the same variables as `activate`."""
    values, cleared = _set_and_cleared(variables)
    device = f"CUDA {lock.torch.cuda}" if lock.torch.cuda else "the CPU"
    description = f"{name}: Python {lock.python} and torch {lock.torch.version} for {device}"
    return render(
        "bundle/module.lua",
        records=RECORDS,
        description=_lua_string(description),
        cleared=cleared,
        variables={key: _lua_value(values[key]) for key in _plain_names(values)},
        first={key: _lua_value(values[key]) for key in SEARCH_PATHS if values.get(key)},
    )


def minor_version(version: str) -> str:
    """Return 3.9 for 3.9.18."""
    return ".".join(version.split(".")[:2])


def _set_and_cleared(variables: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Return the variables that activation sets, and the names of those that it unsets."""
    values = {"CONDA_PREFIX": PREFIX, "PYTHONNOUSERSITE": "1", **variables}
    for name in values:
        if not (name.isascii() and name.isidentifier()):
            raise InputError(f"a shell cannot set the variable {name!r}", "Rename it in `env`.")
    folders = [f"{PREFIX}/bin", *values.get("PATH", "").split(":")]
    values["PATH"] = ":".join(folder for folder in dict.fromkeys(folders) if folder)
    cleared = list(CLEARED_VARIABLES)
    if "HF_HUB_CACHE" in values:
        cleared += OTHER_HUB_CACHES
    return values, [name for name in cleared if name not in values]


def _plain_names(values: Mapping[str, str]) -> list[str]:
    return sorted(name for name in values if name not in SEARCH_PATHS)


def _lua_string(text: str) -> str:
    """Quote text for Lua, with a decimal escape for each byte that is not plain."""
    escaped = re.sub(rb"[^\w ./:,=+-]", lambda match: b"\\%03d" % match[0][0], text.encode())
    return f'"{escaped.decode()}"'


def _lua_value(value: str) -> str:
    """Quote a value for Lua, with the real prefix wherever it names the image's."""
    return " .. prefix .. ".join(_lua_string(part) for part in _IMAGE_PREFIX.split(value))


def _shell_word(value: str) -> str:
    """Quote a value for the shell, with the real prefix wherever it names the image's."""
    parts = [shlex.quote(part) if part else "" for part in _IMAGE_PREFIX.split(value)]
    return '"$_envbuild_prefix"'.join(parts) or "''"
