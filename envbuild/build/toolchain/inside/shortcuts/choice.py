"""Compile one file with the shortcuts that hold for it.

ccache starts this only for a file that it has to compile, so a cached object costs no comparison.
"""

from __future__ import annotations

import glob
import json
import os
import re
import subprocess
import sys
from typing import Any

from .arguments import source_files
from .light_headers import with_light_headers
from .shared_ptx import with_shared_ptx
from .threads import with_threads

_CPP_SUFFIXES = (".cc", ".cpp", ".cxx", ".cu")
# These bring in options, or a precompiled header, that the comparison would not see.
_HIDDEN_INPUT = re.compile(r"@|--?(optf|options-file)|-Winvalid-pch")
# Python's own `-g` is known by its neighbours.
_PYTHONS_DEBUGGING = ("-DNDEBUG", "-g", "-fwrapv")


def without_pythons_debugging(arguments: list[str]) -> list[str]:
    """Drop the `-g` that old Pythons pass on. One that the package asks for stays."""
    kept = []
    for previous, argument, following in zip(["", *arguments], arguments, [*arguments[1:], ""]):
        if (previous, argument, following) != _PYTHONS_DEBUGGING:
            kept.append(argument)
    return kept


def ccache_variables(arguments: list[str], settings_file: str) -> dict[str, str]:
    """Return the variables that make ccache compile through `main`, if a shortcut may apply."""
    sources = source_files(arguments)
    if "-c" not in arguments or len(sources) != 1 or not sources[0].endswith(_CPP_SUFFIXES):
        return {}
    if any(_HIDDEN_INPUT.match(argument) for argument in arguments):
        return {}
    here = os.path.dirname(os.path.abspath(__file__))
    # With this code in ccache's key, a plain compile never gets an object that took a shortcut.
    extra_files = sorted(glob.glob(glob.escape(here) + "/*.py"))
    if os.getenv("CCACHE_EXTRAFILES"):
        extra_files.insert(0, os.environ["CCACHE_EXTRAFILES"])
    return {
        "CCACHE_PREFIX": f"{sys.executable} -BIS {here} {settings_file}",
        "CCACHE_EXTRAFILES": ":".join(extra_files),
    }


def quick_command(command: list[str], settings: dict[str, Any]) -> list[str]:
    """Return the compiler's command with each shortcut whose result is shown to be the same."""
    try:
        return with_threads(with_shared_ptx(with_light_headers(command, settings), settings))
    except (subprocess.CalledProcessError, RecursionError):
        return command  # the compiler is the judge of such a source


def succeeds(command: list[str]) -> bool:
    """Run a compiler, and show its output only if it succeeds."""
    result = subprocess.run(command, capture_output=True)
    if not result.returncode:
        sys.stdout.buffer.write(result.stdout)
        sys.stderr.buffer.write(result.stderr)
    return not result.returncode


def main(settings_file: str, *command: str) -> None:
    """Compile the quick way where that is safe, and plainly where it is not or where it fails."""
    # nvcc runs gcc through ccache again.
    os.environ.pop("CCACHE_PREFIX", None)
    with open(settings_file) as file:
        settings = json.load(file)["shortcuts"]
    plain = list(command)
    # ccache passes on a call that it cannot cache as it is, even one that only preprocesses.
    quick = plain if "-E" in plain else quick_command(plain, settings)
    if quick != plain:
        if succeeds(quick):
            return
        message = "envbuild: a shortcut did not work, so this file is compiled plainly"
        print(message, file=sys.stderr, flush=True)
    os.execv(plain[0], plain)
