"""The `activate` script: the image's variables, moved to a prefix that is known only at install."""

import re
import shlex
from collections.abc import Mapping

from envbuild.build.assets.layout import OTHER_HUB_CACHES
from envbuild.core.errors import InputError
from envbuild.core.platform import PLATFORM
from envbuild.core.templates import render
from envbuild.engine.sandbox import PREFIX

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


def activate_script(variables: Mapping[str, str]) -> str:
    """Render the script that sets these variables, wherever the bundle is installed."""
    values = {"CONDA_PREFIX": PREFIX, "PYTHONNOUSERSITE": "1", **variables}
    for name in values:
        if not (name.isascii() and name.isidentifier()):
            raise InputError(f"a shell cannot set the variable {name!r}", "Rename it in `env`.")
    folders = [f"{PREFIX}/bin", *values.get("PATH", "").split(":")]
    values["PATH"] = ":".join(folder for folder in dict.fromkeys(folders) if folder)
    cleared = list(CLEARED_VARIABLES)
    if "HF_HUB_CACHE" in values:
        cleared += OTHER_HUB_CACHES
    plain_names = sorted(name for name in values if name not in SEARCH_PATHS)
    return render(
        "bundle/activate",
        platform=PLATFORM,
        records=RECORDS,
        cleared=[name for name in cleared if name not in values],
        variables={name: _shell_word(values[name]) for name in plain_names},
        first={name: _shell_word(values.get(name, "")) for name in SEARCH_PATHS},
    )


def _shell_word(value: str) -> str:
    """Quote a value for the shell, with the real prefix wherever it names the image's."""
    parts = [shlex.quote(part) if part else "" for part in _IMAGE_PREFIX.split(value)]
    return '"$_envbuild_prefix"'.join(parts) or "''"
