"""Wrap gcc, g++ and nvcc for a package's build. `wrappers.py` writes the settings."""

from __future__ import annotations

import json
import os
import re
import subprocess
from collections.abc import Iterator
from typing import Any

from .outdated_flags import updated_flags
from .shortcuts.arguments import (
    FILE_FLAGS,
    search_folder,
    source_files,
    with_previous,
    without_outputs,
)
from .shortcuts.choice import ccache_variables, succeeds, without_pythons_debugging
from .slots import wait_for_slot

# Setting this variable turns the shortcuts off.
SWITCH = "ENVBUILD_PLAIN_COMPILE"
_CPP_STANDARD = re.compile(r"--?std=(c|gnu)\+\+")
_EARLY_STOPS = ("-E", "-S", "-M", "-MM")


def main(settings_file: str, name: str, *given: str) -> None:
    """Run the compiler `name` through ccache, which takes the shortcuts if it has to compile."""
    with open(settings_file) as file:
        settings = json.load(file)
    shortcuts = settings["shortcuts"]
    arguments = list(given)

    if settings["ported_standard"]:
        arch_list = os.getenv("TORCH_CUDA_ARCH_LIST", "")
        arguments = updated_flags(name, arguments, settings["ported_standard"], arch_list)
    if name != "nvcc":
        # Python names the environment's folders only to compilers that it starts itself.
        for variable in ("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"):
            _append_to_path(variable, f"{settings['prefix']}/include")
    if shortcuts and shortcuts["slots"]:
        wait_for_slot(shortcuts["shared"], shortcuts["slots"])
    if shortcuts and os.getenv(SWITCH, "0") == "0":
        arguments = without_pythons_debugging(arguments)
        os.environ.update(ccache_variables(arguments, settings_file))

    # With ninja, torch's builder takes a .c file for C++. Older packages mean C.
    has_c_file = any(source.endswith(".c") for source in source_files(arguments))
    if name == "g++" and "-c" in arguments and has_c_file:
        if succeeds(_whole_command(name, arguments, settings)):
            return
        name = "gcc"
        arguments = [argument for argument in arguments if not _CPP_STANDARD.match(argument)]
    command = _whole_command(name, arguments, settings)
    os.execv(command[0], command)


def _append_to_path(variable: str, folder: str) -> None:
    earlier = os.getenv(variable)
    os.environ[variable] = f"{earlier}:{folder}" if earlier else folder


def _whole_command(name: str, given: list[str], settings: dict[str, Any]) -> list[str]:
    """Return the real compiler's command, and record what it will read from outside the build."""
    command = settings["commands"][name]
    if name == "nvcc":  # it calls the wrapper of gcc, which does all of this
        return [*command, *given]
    top = settings["top"]
    arguments = list(given) if os.path.samefile(".", top) else _with_paths_from(top, given)
    arguments += [f"-L{settings['prefix']}/lib", *settings["flags"]]
    if "-shared" in arguments:
        arguments += settings["link_flags"]
    if settings["allowed"]:
        _record_outside_inputs(command[-1], arguments, settings)
    return [*command, *arguments]


def _with_paths_from(top: str, arguments: list[str]) -> list[str]:
    """Let relative paths also count from setup.py's folder, although ninja runs in another."""
    result = []
    for previous, argument in with_previous(arguments):
        is_missing_file = previous in FILE_FLAGS and not os.path.exists(argument)
        if is_missing_file and os.path.exists(f"{top}/{argument}"):
            result.append(f"{top}/{argument}")
        else:
            result.append(argument)
        folder = search_folder(previous, argument)
        is_relative = folder and folder.path and not os.path.isabs(folder.path)
        if folder and is_relative and os.path.isdir(f"{top}/{folder.path}"):
            result.append(folder.flag + os.path.normpath(f"{top}/{folder.path}"))
    return result


def _record_outside_inputs(compiler: str, arguments: list[str], settings: dict[str, Any]) -> None:
    """Write down the files that a command reads from the host, which no hash covers."""
    allowed = tuple(os.path.realpath(folder) + "/" for folder in settings["allowed"])
    with open(settings["outside"], "a", errors="replace") as record:
        for path in _inputs(compiler, arguments):
            real_path = os.path.realpath(path)
            if os.path.isfile(path) and not real_path.startswith(allowed):
                record.write(f"{real_path}\n")


def _inputs(compiler: str, given: list[str]) -> Iterator[str]:
    """Yield the sources, headers, objects and static libraries that a command reads."""
    arguments = [argument for argument in without_outputs(given) if argument not in _EARLY_STOPS]
    if source_files(arguments):
        make_rule = subprocess.run([compiler, *arguments, "-M"], capture_output=True).stdout
        for word in re.findall(r"(?:\\ |[^\s\\])+", os.fsdecode(make_rule)):
            yield word.replace("\\ ", " ")
    yield from (argument for argument in arguments if argument.endswith((".a", ".o")))

    library_folders = []
    for previous, argument in with_previous(arguments):
        folder = search_folder(previous, argument)
        if folder and folder.flag == "-L":
            library_folders.append(folder.path)
    library_folders += os.environ.get("LIBRARY_PATH", "").split(":")
    for argument in arguments:
        if argument.startswith("-l"):
            library = _find_library(argument[len("-l") :], library_folders)
            if library and library.endswith(".a"):
                yield library


def _find_library(name: str, folders: list[str]) -> str | None:
    """Return the file that the linker takes for `-lNAME`."""
    for folder in folders:
        for suffix in (".so", ".a"):
            if os.path.isfile(f"{folder}/lib{name}{suffix}"):
                return f"{folder}/lib{name}{suffix}"
    return None
