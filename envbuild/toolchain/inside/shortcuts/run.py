"""Compile the quick way where that is safe, and plainly where it is not or where it fails."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from typing import Any

from .light_headers import with_light_headers
from .own_code import read_own_code
from .shared_ptx import with_shared_ptx
from .slots import wait_for_slot

SWITCH = "ENVBUILD_PLAIN_COMPILE"
# nvcc hands gcc a .cudafe1.cpp, which is preprocessed already.
_SOURCE = re.compile(r"[^-].*(?<!\.cudafe1)\.(cc|cpp|cxx|cu)")
_FOLDER_FLAG = re.compile(
    r"(?:-I|-isystem|-iquote|-idirafter|--include-path|--system-include)=?(.*)"
)
# These bring in code, or options, that only the compiler would see.
_UNSEEN = re.compile(r"@|.*-(include$|include[=/,]|imacros|pre-include|optf|options-file)|-X.*-I")
_PYTHONS_DEBUGGING = ("-DNDEBUG", "-g", "-fwrapv")


def _search_folders(arguments: list[str], top: str) -> list[str]:
    folders: list[str] = []
    for argument, following in zip(arguments, [*arguments[1:], ""]):
        found = _FOLDER_FLAG.fullmatch(argument)
        folders += (found[1] or following).split(",") if found else []
    for variable in ("CPATH", "CPLUS_INCLUDE_PATH"):
        folders += filter(None, os.getenv(variable, "").split(":"))
    return list(dict.fromkeys([*folders, *(os.path.join(top, folder) for folder in folders)]))


def _without_pythons_debugging(arguments: list[str]) -> list[str]:
    """Old Pythons pass on their own `-g`. One that the package asks for stays."""
    pairs = zip(["", *arguments], arguments, [*arguments[1:], ""])
    return [one for before, one, after in pairs if (before, one, after) != _PYTHONS_DEBUGGING]


def quick_arguments(arguments: list[str], settings: dict[str, Any]) -> list[str]:
    sources = list(filter(_SOURCE.fullmatch, arguments))
    if "-c" not in arguments or len(sources) != 1 or not os.path.isfile(sources[0]):
        return arguments
    if os.getenv(SWITCH, "0") != "0":
        return arguments
    arguments = _without_pythons_debugging(arguments)
    if any(map(_UNSEEN.match, arguments)):
        return arguments
    search = [*_search_folders(arguments, settings["top"]), *settings["search"]]
    code = read_own_code(sources[0], search, [*settings["torch"], *settings["cuda"]])
    if code is None:
        return arguments
    defined = " ".join(one[2:] for one in arguments if one.startswith("-D"))
    values = re.findall(r"[A-Za-z_]\w*", " ".join(re.findall(r"=(\S*)", defined)))
    code = code._replace(words=code.words.union(values))
    return with_light_headers(with_shared_ptx(arguments, code), code, settings)


def main(settings_file: str, compiler: str, *given: str) -> None:
    with open(settings_file) as file:
        settings = json.load(file)
    if settings["slots"]:
        wait_for_slot(settings["shared"], settings["slots"])
    quick = list(given)
    with suppress(OSError, RecursionError):  # the compiler is the judge of such a source
        quick = quick_arguments(quick, settings)
    if quick != list(given):
        result = subprocess.run([compiler, *quick], capture_output=True)
        if not result.returncode:
            sys.stdout.buffer.write(result.stdout)
            sys.stderr.buffer.write(result.stderr)
            return
        print("envbuild: a shortcut did not work, so this file is compiled plainly", flush=True)
    os.execv(compiler, [compiler, *given])
