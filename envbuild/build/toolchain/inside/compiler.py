"""Run gcc, g++ or nvcc for a package's build."""

from __future__ import annotations

import json
import os
import re
import subprocess
from collections.abc import Iterator
from typing import Any

from .shortcuts.choice import ccache_variables, succeeds, without_pythons_debugging
from .slots import wait_for_slot

SWITCH = "ENVBUILD_PLAIN_COMPILE"
_FOLDER_FLAGS = ("-I", "-L", "-isystem", "-iquote", "-idirafter")
_FOLDER_FLAG = re.compile(f"({'|'.join(_FOLDER_FLAGS)})([^/].*)")
_FILE_FLAGS = ("-include", "-imacros")
_SOURCE = re.compile(r".*(?<!\.cudafe1)\.(c|cc|cpp|cxx|c\+\+|cu)", re.IGNORECASE)
_CPP_STANDARD = re.compile(r"--?std=(c|gnu)\+\+")
_OUTPUT_FLAGS = ("-o", "-MF", "-MT", "-MQ")
_MODES = ("-c", "-E", "-S", "-M", "-MM", "-MD", "-MMD", "-MP")


def anchored(arguments: list[str], top: str) -> Iterator[str]:
    """Relative paths also count from setup.py's folder, although ninja runs in another."""
    for previous, argument in zip(["", *arguments], arguments):
        is_lost = previous in _FILE_FLAGS and not os.path.exists(argument)
        yield f"{top}/{argument}" if is_lost and os.path.exists(f"{top}/{argument}") else argument
        folder = _FOLDER_FLAG.fullmatch(
            previous + argument if previous in _FOLDER_FLAGS else argument
        )
        if folder and os.path.isdir(f"{top}/{folder[2]}"):
            yield folder[1] + os.path.normpath(f"{top}/{folder[2]}")


def inputs(compiler: str, arguments: list[str]) -> Iterator[str]:
    """The sources, headers, objects and static libraries that this command reads."""
    pairs = zip(["", *arguments], arguments)
    plain = [
        one for before, one in pairs if not {before, one} & {*_OUTPUT_FLAGS} and one not in _MODES
    ]
    if any(map(_SOURCE.fullmatch, plain)):
        rule = subprocess.run([compiler, *plain, "-M"], capture_output=True).stdout
        words = re.findall(r"(?:\\ |[^\s\\])+", os.fsdecode(rule))
        yield from (word.replace("\\ ", " ") for word in words)
    yield from (one for one in plain if one.endswith((".a", ".o")))
    folders = [one[2:] or after for one, after in zip(plain, [*plain[1:], ""]) if one[:2] == "-L"]
    folders += os.environ.get("LIBRARY_PATH", "").split(":")
    for name in (one[2:] for one in plain if one.startswith("-l")):
        files = (f"{folder}/lib{name}{kind}" for folder in folders for kind in (".so", ".a"))
        yield from [one for one in list(filter(os.path.isfile, files))[:1] if one.endswith(".a")]


def _host_command(command: list[str], given: list[str], settings: dict[str, Any]) -> list[str]:
    """The whole call of gcc or g++. What it will read from outside the build is written down."""
    top, prefix = settings["top"], settings["prefix"]
    arguments = list(given if os.path.samefile(".", top) else anchored(given, top))
    arguments += [f"-L{prefix}/lib", *settings["flags"]]
    if "-shared" in arguments:
        arguments += settings["link_flags"]
    if settings["allowed"]:
        allowed = tuple(os.path.realpath(folder) + "/" for folder in settings["allowed"])
        read = map(os.path.realpath, filter(os.path.isfile, inputs(command[-1], arguments)))
        with open(settings["outside"], "a", errors="replace") as file:
            file.writelines(f"{path}\n" for path in read if not path.startswith(allowed))
    return [*command, *arguments]


def main(settings_file: str, name: str, *given: str) -> None:
    """Run the compiler `name` through ccache, which takes the shortcuts if it has to compile."""
    with open(settings_file) as file:
        settings = json.load(file)
    command, shortcuts = settings["commands"][name], settings["shortcuts"]

    def whole(arguments: list[str]) -> list[str]:
        if name == "nvcc":  # it calls the stand-in for gcc
            return [*command, *arguments]
        return _host_command(command, arguments, settings)

    if name != "nvcc":
        # Python names the environment's folders only to compilers that it starts itself.
        for variable in ("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"):
            folders = [os.getenv(variable), f"{settings['prefix']}/include"]
            os.environ[variable] = ":".join(filter(None, folders))
    plain = list(given)
    if shortcuts and shortcuts["slots"]:
        wait_for_slot(shortcuts["shared"], shortcuts["slots"])
    if shortcuts and os.getenv(SWITCH, "0") == "0":
        plain = without_pythons_debugging(plain)
        os.environ.update(ccache_variables(plain, settings_file))
    # With ninja, torch's builder takes a .c file for C++. Older packages mean C.
    if name == "g++" and "-c" in plain and any(one.endswith(".c") for one in plain):
        if succeeds(whole(plain)):
            return
        command = settings["commands"]["gcc"]
        plain = [one for one in plain if not _CPP_STANDARD.match(one)]
    os.execv(command[0], whole(plain))
