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
# With it, torch/torch.h includes the Python bindings too.
_BINDINGS = "-DTORCH_API_INCLUDE_EXTENSION_H"
# Without torch's converters, pybind11 compiles, and then cannot pass a tensor.
_PYBIND = re.compile(r"\b(PYBIND11_|pybind11\b|py\s*::|namespace\s+py\b)")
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
    needs = set(map(_words_to_reach, declarations("\n".join(code))))
    return {"system": system, "names": sorted(needs | {(macro,) for macro in macros})}


def _surplus_of(header: str, bindings: list[str], settings: dict[str, Any]) -> dict[str, Any]:
    """Worked out once for all the packages of a build. Empty if the header is of no use here."""
    name = "-".join([header.replace("/", "-"), *bindings])
    with open(os.path.join(settings["shared"], f".{name}.json"), "a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not os.fstat(file.fileno()).st_size:
            folders = settings["torch"]
            command = [settings["preprocessor"], "-std=c++2a", "-E", "-dD", "-dI", "-xc++", "-"]
            result = subprocess.run(
                [*command, *bindings, *(f"-I{folder}" for folder in folders)],
                input=f"#include <{LIGHT}>\n{_BORDER}\n#include <{header}>\n",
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
    heavy = [header for header in HEAVY if header in code.known_headers]
    bindings = [_BINDINGS] if _BINDINGS in arguments else []
    if not heavy or _PYBIND.search(code.text):
        return arguments
    folders = []
    for header in heavy:
        surplus = _surplus_of(header, bindings, settings)
        if not surplus or any(map(code.words.issuperset, surplus["names"])):
            return arguments
        # A folder for each, so that a file's headers do not depend on which files came before it.
        folders.append(os.path.join(settings["light"], f"{HEAVY.index(header)}{len(bindings)}"))
        _write_once(os.path.join(folders[-1], header), [f"#include <{LIGHT}>", *surplus["system"]])
    return [*(f"-I{folder}" for folder in folders), *arguments]


def _write_once(path: str, lines: list[str]) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not os.fstat(file.fileno()).st_size:
            file.write("\n".join([*lines, ""]))
