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

CLEARED = (
    *("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PIP_USER", "VIRTUAL_ENV"),
    *("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"),
)
# The environment's entries lead these lists, and what is harmless of the user's follows.
LISTS = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD")

_IMAGE_PREFIX = re.compile(rf"(?<![\w/.]){PREFIX}(?![\w.-])|(?<=://){PREFIX}(?![\w.-])")


def activate_script(variables: Mapping[str, str]) -> str:
    values = {"CONDA_PREFIX": PREFIX, "PYTHONNOUSERSITE": "1", **variables}
    for name in values:
        if not (name.isascii() and name.isidentifier()):
            raise InputError(f"a shell cannot set the variable {name!r}", "Rename it in `env`.")
    path = (f"{PREFIX}/bin", *values.get("PATH", "").split(":"))
    values["PATH"] = ":".join(dict.fromkeys(filter(None, path)))
    cleared = (*CLEARED, *(OTHER_HUB_CACHES if "HF_HUB_CACHE" in values else ()))
    return render(
        "bundle/activate",
        platform=PLATFORM,
        records=RECORDS,
        cleared=[name for name in cleared if name not in values],
        variables={name: _word(values[name]) for name in sorted(values) if name not in LISTS},
        first={name: _word(values.get(name, "")) for name in LISTS},
    )


def _word(value: str) -> str:
    parts = (shlex.quote(part) if part else "" for part in _IMAGE_PREFIX.split(value))
    return '"$_envbuild_prefix"'.join(parts) or "''"
