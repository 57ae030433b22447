"""Read a compiler's command line. The wrapper and the shortcuts share this one reader."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

# The flags that name a folder to search, and those that name a file to include.
FOLDER_FLAGS = ("-I", "-L", "-isystem", "-iquote", "-idirafter")
FILE_FLAGS = ("-include", "-imacros")

# nvcc hands gcc a .cudafe1.cpp, which is preprocessed already.
_SOURCE = re.compile(r"[^-].*(?<!\.cudafe1)\.(c|cc|cpp|cxx|c\+\+|cu)", re.IGNORECASE)
_OUTPUT_FLAGS = ("-o", "-MF", "-MT", "-MQ", "--dependency-output")
_OUTPUT_SWITCHES = ("-c", "-MD", "-MMD", "-MP", "--generate-dependencies-with-compile")


class SearchFolder(NamedTuple):
    """A folder to search for headers or libraries, with the flag that names it."""

    flag: str
    path: str


def with_previous(arguments: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each argument after the one before it, which may be the flag that it belongs to."""
    return zip(["", *arguments], arguments)


def source_files(arguments: list[str]) -> list[str]:
    """Return the C, C++ and CUDA files that a command compiles."""
    return [argument for argument in arguments if _SOURCE.fullmatch(argument)]


def search_folder(previous: str, argument: str) -> SearchFolder | None:
    """Return the folder that an argument names, as in `-Ifolder` or after `-I`."""
    if previous in FOLDER_FLAGS:
        return SearchFolder(previous, argument)
    for flag in FOLDER_FLAGS:
        if argument.startswith(flag) and argument != flag:
            return SearchFolder(flag, argument[len(flag) :])
    return None


def without_outputs(arguments: list[str]) -> list[str]:
    """Drop the arguments that make a command write an object or a dependency file."""
    kept = []
    for previous, argument in with_previous(arguments):
        if previous not in _OUTPUT_FLAGS and argument not in (*_OUTPUT_FLAGS, *_OUTPUT_SWITCHES):
            kept.append(argument)
    return kept
