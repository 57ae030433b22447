"""Give code that needs only tensors `torch/types.h`, in place of a header with all of torch."""

from __future__ import annotations

import fcntl
import json
import os
import re
import subprocess
from typing import Any

from .origins import Origins
from .preprocessor import HOST, passes, preprocess
from .same_meaning import has_same_meaning, uses_pybind11

LIGHT = "torch/types.h"
# Each of these includes the light one.
HEAVY = ("torch/extension.h", "torch/torch.h", "torch/all.h", "torch/serialize/tensor.h")
# What pybind11 needs to pass a tensor. Without it, code compiles, and then fails when it is called.
CONVERTERS = "torch/csrc/utils/pybind.h"
# With it, torch/torch.h includes the Python bindings too.
_BINDINGS = "-DTORCH_API_INCLUDE_EXTENSION_H"
# A word that is put between the light includes and the heavy one, and found again in the output.
_BORDER = "envbuild_light_ends_here"
_MARKER = re.compile(r'# \d+ "(.*)"')
_INCLUDE = re.compile(r"#include <(.*)>")


def _system_includes(preprocessed: str, folders: list[str]) -> list[str]:
    """Return the `#include` lines after the border that lead out of torch's `folders`."""
    tops = tuple(folder + "/" for folder in folders)
    includes = []
    is_in_torch = False
    for line in preprocessed.partition(_BORDER)[2].splitlines():
        marker, include = _MARKER.match(line), _INCLUDE.match(line)
        if marker:
            is_in_torch = marker[1].startswith(tops)
        elif include and is_in_torch and not any(os.path.isfile(top + include[1]) for top in tops):
            includes.append(line)
    return list(dict.fromkeys(includes))


def _system_includes_of(
    header: str, light: list[str], flags: list[str], settings: dict[str, Any]
) -> list[str]:
    """Find the system's headers that `header` adds to the light one, once for a whole build.

    They all stay, because they overload such common names as `abs`.
    """
    name = "-".join([header.replace("/", "-"), str(len(light)), *flags])
    with open(os.path.join(settings["shared"], f".{name}.json"), "a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not os.fstat(file.fileno()).st_size:
            folders = settings["torch"]
            command = [settings["preprocessor"], "-std=c++2a", "-E", "-dI", "-xc++", "-"]
            # The Python.h of 3.8 and before includes the environment's crypt.h.
            command += [f"-isystem{folder}" for folder in settings["search"]]
            result = subprocess.run(
                [*command, *flags, *(f"-I{folder}" for folder in folders)],
                input="\n".join([*light, _BORDER, f"#include <{header}>", ""]),
                capture_output=True,
                encoding="latin-1",
            )
            json.dump(_system_includes(result.stdout, folders), file)
        file.seek(0)
        includes: list[str] = json.load(file)
        return includes


def _write_once(path: str, lines: list[str]) -> None:
    """Write a file, unless a compiler that runs beside this one has done so."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not os.fstat(file.fileno()).st_size:
            file.write("\n".join([*lines, ""]))


def _folder_with_stand_in(
    header: str, binds: bool, flags: list[str], settings: dict[str, Any]
) -> str:
    """Write a light header under the name of a heavy one, and return its include folder.

    `binds` says whether the package's own code uses pybind11.
    """
    light = [f"#include <{LIGHT}>"]
    has_bindings = header == "torch/extension.h" or (header == "torch/torch.h" and flags)
    if binds and has_bindings:
        light.append(f"#include <{CONVERTERS}>")
    # A folder for each, so that a file's headers do not depend on which files came before it.
    folder = os.path.join(settings["light"], f"{HEAVY.index(header)}{len(flags)}{len(light)}")
    system = _system_includes_of(header, light, flags, settings)
    _write_once(os.path.join(folder, header), [*light, *system])
    return folder


def with_light_headers(command: list[str], settings: dict[str, Any]) -> list[str]:
    """Put light headers first on the search path, if every pass keeps its meaning with them."""
    plain = passes(command)
    if HOST not in plain:
        return command
    origins = Origins.of(settings)
    host_unit = preprocess(plain[HOST])
    binds = uses_pybind11(host_unit, origins)
    flags = [_BINDINGS] if _BINDINGS in command else []
    includes = []
    for header in HEAVY:
        paths = {os.path.realpath(os.path.join(folder, header)) for folder in settings["torch"]}
        if paths & host_unit.files:
            includes.append("-I" + _folder_with_stand_in(header, binds, flags, settings))
    if not includes:
        return command
    quick = [command[0], *includes, *command[1:]]
    for architecture, step in sorted(passes(quick).items()):
        if not has_same_meaning(preprocess(plain[architecture]), preprocess(step), origins):
            return command
    return quick
