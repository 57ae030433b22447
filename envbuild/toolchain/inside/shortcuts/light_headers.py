"""Give code that needs only tensors `torch/types.h`, in place of a header with all of torch."""

from __future__ import annotations

import fcntl
import json
import os
import re
import subprocess
from typing import Any

from .declarations import Declaration, declarations
from .own_code import OwnCode

LIGHT = "torch/types.h"
# Each of these includes the light one.
HEAVY = ("torch/extension.h", "torch/torch.h", "torch/all.h", "torch/serialize/tensor.h")
# What pybind11 needs to pass a tensor. Without it, code compiles, and then fails when it is called.
CONVERTERS = "torch/csrc/utils/pybind.h"
# With it, torch/torch.h includes the Python bindings too.
_BINDINGS = "-DTORCH_API_INCLUDE_EXTENSION_H"
_PYBIND = re.compile(r"\b(PYBIND11_|pybind11\b|py\s*::|namespace\s+py\b)")
# pybind11 finds these by type, so code can depend on one that it never names.
_CONVERTER = re.compile(r"\bnamespace\s+pybind11\b|\btype_caster\s*<")
_BORDER = "envbuild_light_ends_here"
_MARKER = re.compile(r'# \d+ "(.*)"( 1)?')
# The arguments of a call can lead the compiler into these without the code's naming them.
_ALWAYS_SEARCHED = ("at", "c10", "caffe2", "std")


def _words_to_reach(declaration: Declaration) -> tuple[str, ...]:
    namespaces, name, is_function = declaration
    if namespaces[:1] and namespaces[0] in _ALWAYS_SEARCHED:
        namespaces = () if is_function else namespaces[1:]
    return (*namespaces, name)


def _surplus(preprocessed: str, folders: list[str]) -> dict[str, Any]:
    """What the heavy header adds from `folders`, and the system's headers that it includes."""
    tops = tuple(folder + "/" for folder in folders)
    system, macros, code = [], [], []
    is_torchs, included = False, ""
    for line in preprocessed.partition(_BORDER)[2].splitlines():
        marker = _MARKER.match(line)
        if marker:
            was_torchs, is_torchs = is_torchs, marker[1].startswith(tops)
            system += [included] if marker[2] and was_torchs and not is_torchs else []
        elif line.startswith("#include"):
            included = line
        elif is_torchs and line.startswith(("#define", "#undef")):
            macros.append(re.split(r"[ (]", line)[1])
        elif is_torchs and not line.startswith("#"):
            code.append(line)
    text = "\n".join(code)
    names = {*map(_words_to_reach, declarations(text)), *((macro,) for macro in macros)}
    return {"system": system, "names": sorted(names), "converts": bool(_CONVERTER.search(text))}


def _surplus_of(
    header: str, light: list[str], flags: list[str], settings: dict[str, Any]
) -> dict[str, Any]:
    """Worked out once for all the packages of a build. Empty if the header is of no use here."""
    name = "-".join([header.replace("/", "-"), str(len(light)), *flags])
    with open(os.path.join(settings["shared"], f".{name}.json"), "a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not os.fstat(file.fileno()).st_size:
            folders = settings["torch"]
            command = [settings["preprocessor"], "-std=c++2a", "-E", "-dD", "-dI", "-xc++", "-"]
            # The Python.h of 3.8 and before includes the environment's crypt.h.
            command += [f"-isystem{folder}" for folder in settings["search"]]
            result = subprocess.run(
                [*command, *flags, *(f"-I{folder}" for folder in folders)],
                input="\n".join([*light, _BORDER, f"#include <{header}>", ""]),
                capture_output=True,
                encoding="latin-1",
            )
            json.dump({} if result.returncode else _surplus(result.stdout, folders), file)
        file.seek(0)
        surplus: dict[str, Any] = json.load(file)
        return surplus


def with_light_headers(arguments: list[str], code: OwnCode, settings: dict[str, Any]) -> list[str]:
    """Only if the code has no word for a macro or a declaration that would go missing.

    A lost overload or macro could otherwise change its meaning without an error. The system's
    headers all stay, because they overload such common names as `abs`.
    """
    flags = [_BINDINGS] if _BINDINGS in arguments else []
    binds = bool(_PYBIND.search(code.text))
    folders = []
    for header in filter(code.known_headers.__contains__, HEAVY):
        light = [f"#include <{LIGHT}>"]
        if binds and (header == "torch/extension.h" or (header == "torch/torch.h" and flags)):
            light.append(f"#include <{CONVERTERS}>")
        surplus = _surplus_of(header, light, flags, settings)
        if not surplus or (binds and surplus["converts"]):
            return arguments
        if any(map(code.words.issuperset, surplus["names"])):
            return arguments
        # A folder for each, so that a file's headers do not depend on which files came before it.
        kind = f"{HEAVY.index(header)}{len(flags)}{len(light)}"
        folders.append(os.path.join(settings["light"], kind))
        _write_once(os.path.join(folders[-1], header), [*light, *surplus["system"]])
    return [*(f"-I{folder}" for folder in folders), *arguments]


def _write_once(path: str, lines: list[str]) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not os.fstat(file.fileno()).st_size:
            file.write("\n".join([*lines, ""]))
