"""Choose the commands to rehearse from a project's README."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

from envbuild.core import text
from envbuild.core.document import Text
from envbuild.core.errors import Location
from envbuild.source.shell import ShellCommand, commands_in

MOST_COMMANDS = 3

# It stands for a path, a name or a count alike.
_DUMMY = "1"
_README = re.compile(r"readme(\.(md|rst|txt))?", re.IGNORECASE)
_STARTS_SCRIPT = re.compile(r"(python[\d.]*|torchrun|accelerate launch|bash|sh) ")
_OPTIONAL_PART = re.compile(r"(?<!\S)\[[^\]]*\](?!\S)")
_PLACEHOLDER = re.compile(r"<[^<>]+>|\$?\{[^{}]*\}|\$\([^()]*\)|\$\w+")
# As in `<small | large>`.
_CHOICES = re.compile(r"[<{] *(?P<first>[\w.-]+)( *\| *[\w.-]+)+ *[>}]")
_PROCESS_COUNT = re.compile(r"(--(?:nproc[-_]per[-_]node|num[-_]processes)[ =])\S+")
_SHELL_OPERATOR = re.compile(r"\d?[>|&].*")


class RehearsedCommand(NamedTuple):
    """A shell command to rehearse in the project's folder."""

    text: str
    # The README's line, as FILE:LINE. Empty for the user's own command.
    source: str = ""


def readme_commands(project: Path, main_scripts: Sequence[str]) -> list[RehearsedCommand]:
    """Return the first command for each of a few main scripts, those that train first."""
    by_script: dict[str, RehearsedCommand] = {}
    for found in _commands_in_readmes(project, main_scripts):
        words = _runnable_words(found)
        started = _started_script(words, project, posixpath.dirname(found.where.file), main_scripts)
        if started is None:
            continue
        folder, script = started
        line = shlex.join(words)
        for name, value in found.variables.items():
            # The README's choice of GPUs is for its authors' machine.
            if name != "CUDA_VISIBLE_DEVICES" and not _PLACEHOLDER.search(value):
                line = f"{name}={shlex.quote(value)} {line}"
        if folder:
            line = f"cd {shlex.quote(folder)} && {line}"
        by_script.setdefault(script, RehearsedCommand(line, str(found.where)))
    commands = sorted(by_script.values(), key=lambda command: "train" not in command.text.lower())
    return commands[:MOST_COMMANDS]


def _commands_in_readmes(project: Path, main_scripts: Sequence[str]) -> Iterator[ShellCommand]:
    """Yield the commands of the README at the root, and of those beside the main scripts."""
    files = []
    for folder in sorted({"", *map(posixpath.dirname, main_scripts)}):
        files += sorted((project / folder).glob("[Rr]*"))
    for file in files:
        if not _README.fullmatch(file.name) or file.is_symlink() or not file.is_file():
            continue
        name = file.relative_to(project).as_posix()
        lines = enumerate(text.read(file).text.splitlines(), 1)
        for number, line in lines:
            while line.rstrip().endswith("\\"):
                line = f"{line.rstrip()[:-1]} {next(lines, (0, ''))[1]}"
            for command in commands_in(Text.at(line.strip(), Location(name, number))):
                if _STARTS_SCRIPT.match(command.text) and "`" not in command.text:
                    yield command


def _runnable_words(command: ShellCommand) -> list[str]:
    """Split a command, with one process, a dummy for each placeholder, and no redirection."""
    line = _OPTIONAL_PART.sub(_without_options, command.text)
    line = _PLACEHOLDER.sub(_DUMMY, _CHOICES.sub(r"\g<first>", line))
    try:
        words = shlex.split(_PROCESS_COUNT.sub(r"\g<1>1", line))
    except ValueError:  # a quote is not closed
        return []
    return list(takewhile(lambda word: not _SHELL_OPERATOR.fullmatch(word), words))


def _without_options(part: re.Match[str]) -> str:
    """Drop `[--resume]`, and take any other `[WORD]` for a placeholder."""
    return "" if part[0].startswith("[-") else _DUMMY


def _started_script(
    words: Sequence[str], project: Path, readme_folder: str, main_scripts: Sequence[str]
) -> tuple[str, str] | None:
    """Return the folder to start in and the main script, if the command starts one."""
    for previous, word in pairwise(words):
        path = posixpath.normpath(word.replace(".", "/") + ".py" if previous == "-m" else word)
        for folder in (readme_folder, ""):
            if posixpath.join(folder, path) in main_scripts:
                return folder, posixpath.join(folder, path)
        # The README may have said `cd` earlier.
        matches = [script for script in main_scripts if script.endswith(f"/{path}")]
        if len(matches) == 1:
            return matches[0].removesuffix(f"/{path}"), matches[0]
        file = project / path
        if (
            path.endswith(".sh")
            and file.resolve().is_relative_to(project.resolve())
            and file.is_file()
        ):
            content = text.read(file).text
            for script in main_scripts:
                if re.search(rf"(?<![\w-]){re.escape(script)}\b", content):
                    return "", script
    return None
