"""Split a line of a document or a script into the commands that it holds."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from envbuild.core.document import Text
from envbuild.core.errors import Location

LONGEST_LINE = 5000
_VARIABLE = r"([A-Z][A-Z0-9_]*)=(\"[^\"]*\"|'[^']*'|\S*)"
_PROMPT = re.compile(rf"(?:(?:[-*$>!%]|\d+\.|\(\S+\)|RUN|sudo|{_VARIABLE})\s*)*")
_CASE = re.compile(r"[\w.*|+\"-]+\) +(?=\S)")


@dataclass(frozen=True)
class ShellCommand:
    text: str
    where: Location
    # Those that stand before it.
    variables: dict[str, str]
    # It is one branch of a shell's `case`, so its versions may be for another system.
    is_one_of_several: bool


def commands_in(line: Text) -> Iterator[ShellCommand]:
    case = _CASE.match(line) if line.endswith(";;") else None
    whole = line[case.end() if case else 0 :]
    for code in [whole, *re.findall(r"`([^`]+)`", line)] if len(line) < LONGEST_LINE else ():
        for part in re.split(r"&&| & |\|\||;(?![^\"']*(?:python_|sys_|platform_))", code):
            prompt = _PROMPT.match(part := part.strip())
            end = prompt.end() if prompt else 0
            variables = {k: value.strip("\"'") for k, value in re.findall(_VARIABLE, part[:end])}
            yield ShellCommand(re.sub(r"\s#.*", "", part[end:]), line.where, variables, bool(case))


def arguments(rest: str, valued: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Each option that has a value with that value, and each other word with ""."""
    rest = rest.translate(str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''"))
    rest = re.sub(r"\s+\d?[>|]+\s.*", "", re.sub(r"\s*([<>=]=)\s*", r"\1", rest))
    try:
        words = iter(shlex.split(rest.replace("\\", "/")))
    except ValueError:
        words = iter(rest.split())
    for word in words:
        option, equals, value = word.partition("=")
        if option in valued:
            yield option, value if equals else next(words, "")
        elif not word.startswith("-"):
            yield "", word
