"""Add the programs that a repository's code starts, by itself or through a package."""

import re
from collections.abc import Iterator

from envbuild.core.errors import Location
from envbuild.init.clues import Clues
from envbuild.init.imports import provider_among
from envbuild.init.names import names
from envbuild.init.repository import Repository
from envbuild.init.usage import Usage

# The first word of a command, which is a list of words or a line for the shell.
_COMMAND = re.compile(
    r"""\[\s*["'](\w+)["']\s*,\s*["']"""
    r"""|\b(?:system|popen|Popen|run|call|check_call|check_output|getoutput)\(\s*f?["'](\w+) """
)


def _started(repository: Repository, usage: Usage) -> Iterator[tuple[str, Location]]:
    for file in (file for file, why_optional in usage.files.items() if not why_optional):
        code = re.sub(r"(?m)^[ \t]*#.*", "", repository.read(file))
        for found in _COMMAND.finditer(code):
            if (program := found[1] or found[2]) in names().commands:
                yield program, Location(file, code.count("\n", 0, found.start()) + 1)


def _driven(clues: Clues, usage: Usage) -> Iterator[tuple[str, Location]]:
    """A freeze also lists such packages that only another package imports, and does without."""
    imported = (module for module, use in usage.modules.items() if use.need)
    used = {provider_among(module, clues.dependencies) for module in imported}
    for name, program in names().programs.items():
        if name in used:
            yield program, clues.dependencies[name].where


def add_programs(repository: Repository, usage: Usage, clues: Clues) -> None:
    for program, where in (*_driven(clues, usage), *_started(repository, usage)):
        clues.apt.setdefault(program, where)
