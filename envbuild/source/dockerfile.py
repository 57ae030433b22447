"""Find the commands that go into the image of a Dockerfile's last stage."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from envbuild.core.document import Text
from envbuild.source.packaging.requirements_file import logical_lines
from envbuild.source.shell import ScriptWalk, ShellCommand, Variables, commands_in

_FROM = re.compile(r"(?i)FROM\s+(?:--\S+\s+)*(?P<image>\S+)(?:\s+AS\s+(?P<name>\S+))?\s*(?:#.*)?")
_RUN = re.compile(r"RUN\s+(?:--\S+\s+)*+(?!<<)(.*)")
_VARIABLES = re.compile(r"(ARG|ENV)\s+(.*)")
# As in `COPY --from=builder` and `RUN --mount=type=bind,from=builder`.
_TAKES_FILES = re.compile(r"(?:--|[,=])from=([^\s,]+)")
# Docker drops these, even in the middle of an instruction.
_COMMENTS_IN_INSTRUCTION = re.compile(r"(?<=\\\n)(?:[ \t]*#.*\n)+")


@dataclass
class _Stage:
    """One `FROM` and the instructions after it. Other stages are known by their numbers."""

    variables: Variables
    # The stages that it is built on, the first one first, and then itself.
    lineage: list[int]
    commands: list[ShellCommand] = field(default_factory=list)
    takes_files_from: list[int] = field(default_factory=list)


def commands_of_dockerfile(name: str, text: str) -> Iterator[ShellCommand]:
    """Yield the commands of each `RUN`, and every other instruction as if it were a command.

    The last stage and those that it is built on come first. Then come the stages whose files they
    take, each as a branch that may not count. The others are never built.
    """
    stages = _read_stages(name, text)
    used = list(stages[-1].lineage)
    for number in used:  # the list grows
        stage = stages[number]
        for command in stage.commands:
            if number in stages[-1].lineage:
                yield command
            else:  # a script's own branches have no negative numbers
                yield replace(command, branches=(-1 - stage.lineage[0], *command.branches))
        for source in stage.takes_files_from:
            used += [other for other in stages[source].lineage if other not in used]


def docker_variables(instruction: str) -> dict[str, str]:
    """Return what one `ENV` or `ARG` sets, but for values that depend on other variables."""
    variables = Variables()
    _declare(instruction, variables)
    return variables.values


def _read_stages(name: str, text: str) -> list[_Stage]:
    """Split a Dockerfile. Stage 0 is what stands before the first `FROM`."""
    text = _COMMENTS_IN_INSTRUCTION.sub(lambda comments: "\\\n" * comments[0].count("\n"), text)
    stages = [_Stage(Variables(), [0])]
    numbers: dict[str, int] = {}
    for line in logical_lines(text, name):
        expanded = stages[0].variables.expand(line)
        if start := _FROM.fullmatch(expanded):
            number, base = len(stages), numbers.get(start["image"].lower(), 0)
            lineage = [*stages[base].lineage, number] if base else [number]
            stages.append(_Stage(stages[base].variables.copy(), lineage))
            numbers[str(number - 1)] = number
            if start["name"]:
                numbers[start["name"].lower()] = number
            line = Text.at(f"FROM {start['image']}", line.where)
        stage = stages[-1]
        stage.commands += _commands(line, stage.variables)
        for source in _TAKES_FILES.findall("" if line.startswith("#") else expanded.lower()):
            if source in numbers:
                stage.takes_files_from.append(numbers[source])
    return stages


def _commands(instruction: Text, variables: Variables) -> Iterator[ShellCommand]:
    run = _RUN.match(instruction)
    script = _as_script(run[1]) if run else None
    if script is None:
        _declare(instruction, variables)
        yield from commands_in(instruction)
    else:
        locations = [instruction.where] * (script.count("\n") + 1)
        yield from ScriptWalk(script, locations, variables).commands()


def _as_script(text: str) -> str | None:
    """Return what follows `RUN` as a shell's text, or None if it is a damaged list of words."""
    if not re.match(r'\[\s*"', text) or re.match(r'\[\s+"[^"]*"\s+[^\s,\]]', text):
        return text  # the second pattern is that of a test, as in [ "$A" = 1 ]
    try:
        words = [str(word) for word in json.loads(text)]
    except (ValueError, RecursionError):
        return None
    if len(words) > 2 and words[0].endswith("sh") and re.fullmatch(r"-\w*c", words[-2]):
        return words[-1]
    return shlex.join(words)


def _declare(instruction: str, variables: Variables) -> None:
    """Follow `ARG A=1`, `ENV A=1 B=2` and `ENV A 1`. An `ARG` gives only a default."""
    declared = _VARIABLES.match(instruction)
    if declared is None:
        return
    text = re.sub(r"^(\w+)\s+(?=\S)", r"\1=", declared[2])
    for name, value in re.findall(r"(\w+)=(\"[^\"]*\"|'[^']*'|\S*)", text):
        is_sure = declared[1] == "ENV" and variables.are_sure(value)
        variables.assign(name, variables.expand(value), is_sure=is_sure)
