"""Find the commands of a shell script, a Dockerfile or a README, without running any.

Scripts and `RUN` lines are parsed with tree-sitter, which gives their variables, loops and
branches. A snippet in a README is seldom valid shell, so it is only split at its separators.
"""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from envbuild.core.document import Text
from envbuild.core.errors import Location

# A longer line is data, and no command.
LONGEST_LINE = 5000
# These keep a damaged or generated script from taking the time of many.
_MOST_NESTING = 60
_MOST_LOOP_PASSES = 500

_ASSIGNMENT = r"([A-Z][A-Z0-9_]*)=(\"[^\"]*\"|'[^']*'|\S*)"
_PROMPT = r"\$(?![A-Z{]\w*\}? )"  # but not the start of "$PIP install"
# What may stand before a command: a bullet, a prompt such as "(env) $", sudo and variables.
_PREFIX = re.compile(rf"(?:(?:[-*>!%]|{_PROMPT}|\d+\.|\(\S+\)|RUN|sudo|{_ASSIGNMENT})\s*)*")
_CASE_PATTERN = re.compile(r"[\w.*|+\"-]+\) +(?=\S)")
# A semicolon also starts a requirement's marker, as in `pywin32; sys_platform == "win32"`.
_SEPARATOR = re.compile(r"&&| & |\|\||;(?![^\"']*(?:python_|sys_|platform_))")
_CURLY_QUOTES = str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''")
_VARIABLE_USE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?[-=]([^{}$`]*))?\}")
_DOCKER_RUN = re.compile(r"RUN\s+(?:--\S+\s+)*+(?!\[\s*\"|<<)(.*)")
_DOCKER_VARIABLES = re.compile(r"(?:ARG|ENV)\s+(.*)")


@dataclass(frozen=True)
class ShellCommand:
    """One simple command, without the prompt and the variables that stand before it."""

    text: str
    where: Location
    # Those that are set for this command alone.
    variables: dict[str, str]
    # It is one line of a `case` that serves as a table, so its versions may be for another system.
    is_one_of_several: bool = False
    # The tests and `case` patterns of the branches that it lies in, as they are written.
    conditions: tuple[str, ...] = ()


class ShellArgument(NamedTuple):
    """An option with its value, or a word that belongs to no option, with `option` empty."""

    option: str
    value: str


def commands_in(line: Text) -> Iterator[ShellCommand]:
    """Yield all that may be a command in a line of a document: its parts, and its inline code."""
    if len(line) >= LONGEST_LINE:
        return
    case = _CASE_PATTERN.match(line) if line.endswith(";;") else None
    whole = line[case.end() :] if case else line
    for code in [whole, *re.findall(r"`([^`]+)`", line)]:
        for part in _SEPARATOR.split(code):
            yield replace(_command(part, line.where), is_one_of_several=case is not None)


def commands_of_script(name: str, text: str) -> Iterator[ShellCommand]:
    """Yield a script's commands, with its variables filled in and its `for` loops unrolled."""
    lines = text.split("\n")
    # A command that continues a line counts as standing on that line.
    locations = [Location(name, 1)]
    for number, previous in enumerate(lines[:-1], 2):
        continues = previous.rstrip().endswith("\\")
        locations.append(locations[-1] if continues else Location(name, number))
    yield from _ScriptWalk(text, locations, {}).commands()


def commands_of_dockerfile(lines: Iterable[Text]) -> Iterator[ShellCommand]:
    """Yield the commands of each `RUN`, and every other instruction as if it were a command.

    `lines` have been joined where they end in a backslash.
    """
    variables: dict[str, str] = {}
    for line in lines:
        if run := _DOCKER_RUN.match(line):
            yield from _ScriptWalk(run[1], [line.where], dict(variables)).commands()
            continue
        if declared := _DOCKER_VARIABLES.match(line):
            _declare_docker_variables(declared[1], variables)
        elif line.startswith("FROM"):
            line = Text.at(_expand(line, variables), line.where)
        yield from commands_in(line)


def docker_variables(instruction: str) -> dict[str, str]:
    """Return what one `ENV` or `ARG` sets, but for values that depend on other variables."""
    variables: dict[str, str] = {}
    if declared := _DOCKER_VARIABLES.match(instruction):
        _declare_docker_variables(declared[1], variables)
    return variables


def arguments(text: str, options_with_values: tuple[str, ...]) -> Iterator[ShellArgument]:
    """Yield a command's words and the named options. Other options and redirections are skipped."""
    text = re.sub(r"\s*([<>=]=)\s*", r"\1", text.translate(_CURLY_QUOTES))  # numpy >= 1.20
    text = re.sub(r"\s+\d?[>|]+\s.*", "", text)
    try:
        words = iter(shlex.split(text.replace("\\", "/")))
    except ValueError:  # a quote is not closed
        words = iter(text.split())
    for word in words:
        option, equals, value = word.partition("=")
        if option in options_with_values:
            yield ShellArgument(option, value if equals else next(words, ""))
        elif not word.startswith("-"):
            yield ShellArgument("", word)


def _command(text: str, where: Location) -> ShellCommand:
    """Take the prefix and the comment off a command."""
    text = text.strip()
    prefix = _PREFIX.match(text)
    start = prefix.end() if prefix else 0
    variables = {name: value.strip("\"'") for name, value in re.findall(_ASSIGNMENT, text[:start])}
    return ShellCommand(re.sub(r"\s#.*", "", text[start:]), where, variables)


def _expand(text: str, variables: dict[str, str]) -> str:
    """Fill in `$A`, `${A}` and `${A:-default}`. What is not known stays as it is written."""

    def value_of(use: re.Match[str]) -> str:
        default = use[0] if use[3] is None else use[3].strip("\"'")
        return variables.get(use[1] or use[2], default)

    return _VARIABLE_USE.sub(value_of, text)


def _literal_words(text: str) -> list[str] | None:
    """Split text into words as a shell does, or return None if only a run could tell them."""
    if len(text) >= LONGEST_LINE or re.search(r"[$`(]", text):
        return None
    try:
        return shlex.split(text)
    except ValueError:
        return None


def _declare_docker_variables(text: str, variables: dict[str, str]) -> None:
    """Follow `ARG A=1`, `ENV A=1 B=2` and `ENV A 1`."""
    text = re.sub(r"^(\w+)\s+(?=\S)", r"\1=", text)
    for name, value in re.findall(r"(\w+)=(\"[^\"]*\"|'[^']*'|\S*)", text):
        _assign(variables, name, _literal_words(_expand(value, variables)))


def _assign(variables: dict[str, str], name: str, words: list[str] | None) -> None:
    """Set a variable, or forget it if its new value is not known."""
    if words is None:
        variables.pop(name, None)
    else:
        variables[name] = " ".join(words)


@dataclass(frozen=True)
class _Branch:
    """The place of a node in its script."""

    conditions: tuple[str, ...] = ()
    is_one_of_several: bool = False
    depth: int = 0


class _ScriptWalk:
    """One pass through a script in the order of its text, with the variables known so far."""

    def __init__(self, text: str, locations: list[Location], variables: dict[str, str]) -> None:
        """Start with these variables. `locations` has an item for each line of `text`."""
        self._source = text.encode(errors="replace")
        self._locations = locations
        self._variables = variables
        self._loop_passes = 0

    def commands(self) -> Iterator[ShellCommand]:
        """Parse the script and yield its commands."""
        tree = Parser(Language(tree_sitter_bash.language())).parse(self._source)
        yield from self._visit([tree.root_node], _Branch())

    def _visit(self, nodes: list[Node], branch: _Branch) -> Iterator[ShellCommand]:
        """Yield the commands in and under these nodes."""
        if branch.depth > _MOST_NESTING:
            return
        branch = replace(branch, depth=branch.depth + 1)
        waiting = nodes[::-1]
        while waiting:
            node = waiting.pop()
            match node.type:
                case "command":
                    yield from self._simple_command(node, branch)
                case "declaration_command":  # export A=1
                    yield from self._simple_command(node, branch)
                    waiting += reversed(node.named_children)
                case "variable_assignment":
                    self._assignment(node)
                case "for_statement":
                    yield from self._for_loop(node, branch)
                case "if_statement":
                    yield from self._if_statement(node, branch)
                case "case_statement":
                    yield from self._case_statement(node, branch)
                case "while_statement" | "function_definition":
                    yield from self._alternatives([(node.named_children, branch)])
                case "ERROR":
                    yield from self._unparsed(node, branch)
                case _:
                    waiting += reversed(node.named_children)

    def _text(self, start: int, end: int) -> str:
        text = self._source[start:end].decode(errors="replace")
        return re.sub(r"\\[ \t]*\n\s*", " ", text)

    def _written(self, node: Node | None) -> str:
        return self._text(node.start_byte, node.end_byte) if node else ""

    def _expanded(self, text: str) -> str:
        """Fill in the variables, except between single quotes."""
        pieces = re.split(r"(\"[^\"]*\"|'[^']*')", text)
        return "".join(
            piece if piece.startswith("'") else _expand(piece, self._variables) for piece in pieces
        )

    def _placed(self, command: ShellCommand, branch: _Branch) -> ShellCommand:
        return replace(
            command, conditions=branch.conditions, is_one_of_several=branch.is_one_of_several
        )

    def _simple_command(self, node: Node, branch: _Branch) -> Iterator[ShellCommand]:
        """Yield a command. One whose program is a variable, as in `$PIP x`, stays as written."""
        written = self._text(node.start_byte, _end_with_redirections(node))
        text = written[:LONGEST_LINE].partition("\n")[0]
        if not _VARIABLE_USE.fullmatch(self._written(node.child_by_field_name("name"))):
            text = self._expanded(text)
        if len(text) < LONGEST_LINE:
            yield self._placed(_command(text, self._locations[node.start_point[0]]), branch)

    def _unparsed(self, node: Node, branch: _Branch) -> Iterator[ShellCommand]:
        """Split what is not valid shell as a README's snippet is split, so that nothing is lost."""
        lines: dict[Location, list[str]] = {}
        text = self._source[node.start_byte : node.end_byte].decode(errors="replace")
        for row, line in enumerate(text.split("\n"), node.start_point[0]):
            lines.setdefault(self._locations[row], []).append(line.strip().removesuffix("\\"))
        for where, parts in lines.items():
            for command in commands_in(Text.at(" ".join(parts), where)):
                yield replace(command, conditions=branch.conditions)

    def _assignment(self, node: Node) -> None:
        """Follow `A=1`. After `A+=1`, and for an array, the value is not known."""
        target, _, value = self._written(node).partition("=")
        name = re.split(r"\W", target)[0]
        words = _literal_words(self._expanded(value)) if name == target else None
        _assign(self._variables, name, words)

    def _for_loop(self, node: Node, branch: _Branch) -> Iterator[ShellCommand]:
        """Visit the body once for each value, or just once if the values are not known."""
        name = self._written(node.child_by_field_name("variable"))
        written = " ".join(map(self._written, node.children_by_field_name("value")))
        values = _literal_words(self._expanded(written))
        body = node.children_by_field_name("body")
        if not values or "*" in written or self._loop_passes + len(values) > _MOST_LOOP_PASSES:
            self._variables.pop(name, None)
            yield from self._visit(body, branch)
            return
        self._loop_passes += len(values)
        for value in values:
            self._variables[name] = value
            yield from self._visit(body, branch)

    def _if_statement(self, node: Node, branch: _Branch) -> Iterator[ShellCommand]:
        """Visit every branch, because the tests are mostly about the machine."""
        later = [part for part in node.children if part.type in ("elif_clause", "else_clause")]
        alternatives = []
        for clause in [node, *later]:
            parts = [part for part in clause.named_children if part not in later]
            conditions = branch.conditions
            if clause.type != "else_clause" and parts:
                conditions += (self._written(parts[0]),)
            alternatives.append((parts, replace(branch, conditions=conditions)))
        yield from self._alternatives(alternatives)

    def _case_statement(self, node: Node, branch: _Branch) -> Iterator[ShellCommand]:
        """Visit the item that a known value selects, or else every item."""
        value = _literal_words(self._expanded(self._written(node.child_by_field_name("value"))))
        alternatives = []
        for item in node.named_children:
            if item.type != "case_item":
                continue
            labels = item.children_by_field_name("value")
            patterns = [self._written(label).strip("\"'") for label in labels]
            body = [part for part in item.named_children if part not in labels]
            if value and any(fnmatchcase(value[0], pattern) for pattern in patterns):
                yield from self._visit(body, branch)
                return
            is_one_line = item.start_point[0] == item.end_point[0]
            conditions = (*branch.conditions, "|".join(patterns))
            alternatives.append((body, _Branch(conditions, is_one_line, branch.depth)))
        yield from self._alternatives(alternatives)

    def _alternatives(self, branches: list[tuple[list[Node], _Branch]]) -> Iterator[ShellCommand]:
        """Visit code that may or may not run. Afterwards, a variable that it changes is unknown."""
        before = self._variables
        unchanged = dict(before)
        for nodes, branch in branches:
            self._variables = dict(before)
            yield from self._visit(nodes, branch)
            for name, value in before.items():
                if self._variables.get(name) != value:
                    unchanged.pop(name, None)
        self._variables = unchanged


def _end_with_redirections(command: Node) -> int:
    """Return where a command ends, if its redirections count as part of it.

    To a shell, `pip install numpy>=1.20` writes to a file named "=1.20". Its author means a bound.
    """
    node = command
    while (parent := node.parent) and parent.type in ("list", "pipeline"):
        if parent.end_byte != command.end_byte:
            return command.end_byte
        node = parent
    if parent and parent.type == "redirected_statement":
        return parent.end_byte
    return command.end_byte
