"""Read what the code itself uses: modules, programs and compilers."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from envbuild.core.errors import Location
from envbuild.init.claims import (
    Claim,
    CompilesAtRunTime,
    ImportedModule,
    RetiredImport,
    StartedProgram,
)
from envbuild.init.policy import policy
from envbuild.init.repository import Repository
from envbuild.init.subprojects import subprojects_of
from envbuild.init.usage import Need
from envbuild.knowledge.names.python import retired_modules
from envbuild.source.packaging.run_time_compiling import first_compiling_line

# The first word of a command that is a list of words, or a whole line for the shell.
_COMMAND = re.compile(
    r"""\[\s*["'](\w+)["']\s*,\s*["']"""
    r"""|\b(?:system|popen|Popen|run|call|check_call|check_output|getoutput)\(\s*f?(["'])(.*?)\2"""
)
_PROGRAM = re.compile(r"(?:^|[;&|]) *(\w+) ")


def read_imports(repository: Repository, earlier: Sequence[Claim]) -> Iterator[Claim]:
    """Claim each top module that the code imports, and the submodules that no longer exist."""
    own_names: set[str] = set()
    for file in repository.matching(r".*\.py"):
        own_names.update(file.removesuffix(".py").split("/"))
    usage = repository.usage
    for module, use in usage.modules.items():
        yield Claim(module, ImportedModule(use, may_be_own=module in own_names), use.where)
    for module, advice in retired_modules().items():
        if module in usage.dotted_names:
            yield Claim(module, RetiredImport(advice), usage.dotted_names[module])


def read_started_programs(repository: Repository, earlier: Sequence[Claim]) -> Iterator[Claim]:
    """Claim the programs, such as git, that the main scripts start and the base image lacks."""
    usage = repository.usage
    # The order only decides which of several lines the recipe's comment names.
    for file in reversed(usage.reached_files):
        if file not in usage.required_files or file not in repository.files:
            continue
        code = re.sub(r"(?m)^[ \t]*#.*", "", repository.read(file))
        for command in _COMMAND.finditer(code):
            for program in [command[1]] if command[1] else _PROGRAM.findall(command[3]):
                if program in policy().commands:
                    line = code.count("\n", 0, command.start()) + 1
                    yield Claim(program, StartedProgram(), Location(file, line))


def read_run_time_compiling(repository: Repository, earlier: Sequence[Claim]) -> Iterator[Claim]:
    """Claim the places where code that a script reaches compiles something.

    A file inside an extension does not count: it compiles only if the extension is not installed.
    """
    usage = repository.usage
    if usage.need("triton") > Need.SIDE:
        yield Claim("triton", CompilesAtRunTime(), usage.modules["triton"].where)
    projects = subprojects_of(repository)
    extensions = {folder for folder, project in projects.items() if project.extensions} - {"."}
    for file in repository.matching(r".*\.py"):
        if file not in usage.reached_files:
            continue
        line = first_compiling_line(repository.read(file))
        if line and extensions.isdisjoint(map(str, PurePosixPath(file).parents)):
            yield Claim(file, CompilesAtRunTime(), Location(file, line))
