"""Choose the shortcuts for one call of a compiler."""

from __future__ import annotations

import os
import re
from typing import Any

from .light_headers import with_light_headers
from .own_code import read_own_code
from .shared_ptx import with_shared_ptx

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


def without_pythons_debugging(arguments: list[str]) -> list[str]:
    """Old Pythons pass on their own `-g`. One that the package asks for stays."""
    pairs = zip(["", *arguments], arguments, [*arguments[1:], ""])
    return [one for before, one, after in pairs if (before, one, after) != _PYTHONS_DEBUGGING]


def quick_arguments(arguments: list[str], settings: dict[str, Any]) -> list[str]:
    sources = list(filter(_SOURCE.fullmatch, arguments))
    if "-c" not in arguments or len(sources) != 1 or not os.path.isfile(sources[0]):
        return arguments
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
