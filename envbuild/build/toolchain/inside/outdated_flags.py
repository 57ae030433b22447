"""Bring the flags of a ported package up to date, where `port` could not edit them out.

torch adds its own C++ standard and architectures only if a build script gives none. By the time
that the compiler runs it has decided, so the flags are replaced here, not just dropped.
"""

from __future__ import annotations

import re

from .shortcuts.arguments import with_previous

_STANDARD_FLAG = re.compile(r"(^|[ =,])--?std\b")
_STANDARD = re.compile(r"\b(?P<dialect>(c|gnu)\+\+)(?P<year>\w\w)\b")
# The standards whose names are not their years in this century.
_YEARS = {"98": 0, "0x": 11, "1y": 14, "1z": 17, "2a": 20, "2b": 23, "2c": 26}
_ARCHITECTURE_FLAG = re.compile(
    r"--?(gencode|generate-code|arch|gpu-architecture|code|gpu-code)(?P<value>[= ].*)?"
)
_ARCHITECTURE = re.compile(r"(?:compute|sm)_(\d+[af]?)")


def updated_flags(compiler: str, arguments: list[str], standard: int, arch_list: str) -> list[str]:
    """Return a command's arguments with at least C++`standard`, and for the GPUs of `arch_list`.

    `arch_list` is TORCH_CUDA_ARCH_LIST, such as "8.0;9.0+PTX".
    Only what torch's builder compiles is changed. A library that the package builds in its own
    way, as with CMake, may need the old standard.
    """
    if not any(argument.startswith("-DTORCH_EXTENSION_NAME=") for argument in arguments):
        return arguments
    arguments = _with_standard(arguments, standard)
    architectures = arch_list.replace(";", " ").split()
    # torch also takes names such as "Ampere", which only it can turn into numbers.
    is_numeric = architectures and all(name[0].isdigit() for name in architectures)
    if compiler == "nvcc" and is_numeric:
        arguments = _with_architectures(arguments, architectures)
    return arguments


def _with_standard(arguments: list[str], oldest: int) -> list[str]:
    """Raise the standard in `-std=c++11`, `--std c++11` and `-Xcompiler=-std=gnu++11`."""

    def raised(standard: re.Match[str]) -> str:
        name = standard["year"]
        year = _YEARS.get(name, int(name) if name.isdigit() else oldest)
        return f"{standard['dialect']}{oldest}" if year < oldest else standard[0]

    updated = []
    for previous, argument in with_previous(arguments):
        if previous in ("-std", "--std") or _STANDARD_FLAG.search(argument):
            argument = _STANDARD.sub(raised, argument)
        updated.append(argument)
    return updated


def _with_architectures(arguments: list[str], architectures: list[str]) -> list[str]:
    """Replace nvcc's architectures with those of the recipe, which are written as "8.6+PTX"."""
    others = []
    named: set[str] = set()
    for previous, argument in with_previous(arguments):
        flag = _ARCHITECTURE_FLAG.fullmatch(previous)
        is_value = flag and not flag["value"]
        if is_value or _ARCHITECTURE_FLAG.fullmatch(argument):
            named.update(_ARCHITECTURE.findall(argument))
        else:
            others.append(argument)

    wanted = set()
    flags = []
    for architecture in architectures:
        sm = architecture.replace(".", "").replace("+PTX", "")
        wanted.add(sm)
        flags.append(f"-gencode=arch=compute_{sm},code=sm_{sm}")
        if architecture.endswith("+PTX"):
            flags.append(f"-gencode=arch=compute_{sm},code=compute_{sm}")

    # Some packages compile a module for each of the recipe's GPUs, one at a time.
    is_for_one_gpu = len(named) == 1 and named <= wanted
    # Code for sm_90a uses instructions that plain sm_90 lacks.
    is_for_one_chip = any(not sm.isdigit() for sm in named)
    if named == wanted or is_for_one_gpu or is_for_one_chip:
        return arguments
    return [*others, *flags]
