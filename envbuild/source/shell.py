"""Find the commands of a shell script or a README, without running any.

Scripts and `RUN` lines are parsed with tree-sitter, which gives their variables, loops and
branches. A snippet in a README is seldom valid shell, so it is only split at its separators.
"""

import itertools
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from envbuild.core.document import Text
from envbuild.core.errors import Location
from envbuild.core.secret_names import names_secret
from envbuild.source.shell_tests import outcome_of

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
# The programs whose failure is an answer, and no error.
_ASKS = re.compile(r"[\[!(]|(test|grep|command|which|type|hash|nvidia-smi)\b|.*\| *grep\b")
# These nodes run in a shell of their own, which keeps its variables and its `exit` to itself.
_SUBSHELLS = ("subshell", "command_substitution", "process_substitution", "pipeline")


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
    # A number for each branch around it that may or may not be taken, the outermost first.
    branches: tuple[int, ...] = ()

    def follows_surely(self, earlier: "ShellCommand") -> bool:
        """Return whether this command runs whenever an earlier one of its script has run."""
        return earlier.branches[: len(self.branches)] == self.branches


@dataclass
class Variables:
    """What is known of a shell's variables."""

    values: dict[str, str] = field(default_factory=dict)
    # Those whose value is only a default, or may have been changed out of sight.
    unsure: set[str] = field(default_factory=set)

    def copy(self) -> "Variables":
        """Return variables that change apart from these."""
        return Variables(dict(self.values), set(self.unsure))

    def expand(self, text: str) -> str:
        """Fill in `$A`, `${A}` and `${A:-default}`. What is not known stays as it is written."""

        def value_of(use: re.Match[str]) -> str:
            default = use[0] if use[3] is None else use[3].strip("\"'")
            value = self.values.get(use[1] or use[2], default)
            return default if not value and re.match(r"\$\{\w+:", use[0]) else value

        return _VARIABLE_USE.sub(value_of, text)

    def are_sure(self, text: str) -> bool:
        """Return whether each variable that a text uses has a value beyond doubt."""
        names = [use[1] or use[2] for use in _VARIABLE_USE.finditer(text)]
        return all(name in self.values and name not in self.unsure for name in names)

    def assign(self, name: str, text: str, *, is_sure: bool) -> None:
        """Set a variable to an expanded text, or forget it if only a run could tell its value."""
        words = _literal_words(text)
        if words is None:
            self.values.pop(name, None)
        else:
            self.values[name] = " ".join(words)
        if is_sure:
            self.unsure.discard(name)
        else:
            self.unsure.add(name)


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


def commands_of_script(name: str, text: str, *, is_sourced: bool = False) -> Iterator[ShellCommand]:
    """Yield the commands that a script may run, with its variables filled in and loops unrolled.

    Whoever sources a script may also call the functions that the script itself does not.
    """
    lines = text.split("\n")
    # A command that continues a line counts as standing on that line.
    locations = [Location(name, 1)]
    for number, previous in enumerate(lines[:-1], 2):
        continues = previous.rstrip().endswith("\\")
        locations.append(locations[-1] if continues else Location(name, number))
    yield from ScriptWalk(text, locations, Variables()).commands(is_sourced=is_sourced)


def arguments(text: str, options_with_values: tuple[str, ...]) -> Iterator[ShellArgument]:
    """Yield a command's words and the named options. Other options and redirections are skipped."""
    text = re.sub(r"\s*([<>=]=)\s*", r"\1", text.translate(_CURLY_QUOTES))  # numpy >= 1.20
    text = re.sub(r"\s+\d?[>|]+\s.*", "", text)
    try:
        words = iter(shlex.split(text.replace("\\", "/")))
    except ValueError:  # a quote is not closed
        words = iter(text.split())
    previous = ""
    for word in words:
        option, equals, value = word.partition("=")
        if option in options_with_values:
            yield ShellArgument(option, value if equals else next(words, ""))
        elif not word.startswith("-") and not names_secret(previous, word):
            yield ShellArgument("", word)
        # The word after --password is its value, and no package.
        is_unknown_option = word.startswith("--") and option not in options_with_values
        previous = word if is_unknown_option and not equals else ""


def _command(text: str, where: Location) -> ShellCommand:
    """Take the prefix and the comment off a command."""
    text = text.strip()
    prefix = _PREFIX.match(text)
    start = prefix.end() if prefix else 0
    variables = {name: value.strip("\"'") for name, value in re.findall(_ASSIGNMENT, text[:start])}
    return ShellCommand(re.sub(r"\s#.*", "", text[start:]), where, variables)


def _literal_words(text: str) -> list[str] | None:
    """Split text into words as a shell does, or return None if only a run could tell them."""
    if len(text) >= LONGEST_LINE or re.search(r"[$`(]", text):
        return None
    try:
        return shlex.split(text)
    except ValueError:
        return None


@dataclass(frozen=True)
class _Branch:
    """The place of a node in its script."""

    conditions: tuple[str, ...] = ()
    is_one_of_several: bool = False
    depth: int = 0
    numbers: tuple[int, ...] = ()


class ScriptWalk:
    """One pass through a script in the order in which it runs, with the variables known so far."""

    _branch_numbers = itertools.count()

    def __init__(self, text: str, locations: list[Location], variables: Variables) -> None:
        """Start with these variables. `locations` has an item for each line of `text`."""
        self._source = text.encode(errors="replace")
        self._locations = locations
        self._variables = variables.copy()
        self._loop_passes = 0
        self._functions: dict[str, list[Node]] = {}
        self._called: set[str] = set()
        # For each function that is running, the names that it has made local.
        self._running: dict[str, set[str]] = {}
        # "exit", "return", "break" or "continue", while the code after that word is passed over.
        self._leaving = ""

    def commands(self, *, is_sourced: bool = False) -> Iterator[ShellCommand]:
        """Parse the script and yield its commands."""
        tree = Parser(Language(tree_sitter_bash.language())).parse(self._source)
        yield from self._visit([tree.root_node], _Branch())
        if is_sourced:
            self._leaving = ""
            yield from self._perhaps_call("*", _Branch())

    def _visit(self, nodes: list[Node], branch: _Branch) -> Iterator[ShellCommand]:
        """Yield the commands in and under these nodes."""
        if branch.depth > _MOST_NESTING:
            return
        branch = replace(branch, depth=branch.depth + 1)
        waiting = nodes[::-1]
        while waiting and not self._leaving:
            node = waiting.pop()
            match node.type:
                case "command":
                    yield from self._simple_command(node, branch)
                    yield from self._effects(node, branch)
                case "declaration_command":  # export A=1
                    yield from self._simple_command(node, branch)
                    self._declare_local(node)
                    waiting += reversed(node.named_children)
                case "variable_assignment":
                    self._assignment(node)
                case "unset_command":
                    self._forget(self._written(node))
                case "list":
                    yield from self._list(node, branch)
                case "for_statement":
                    yield from self._for_loop(node, branch)
                case "if_statement":
                    yield from self._if_statement(node, branch)
                case "case_statement":
                    yield from self._case_statement(node, branch)
                case "while_statement" | "c_style_for_statement":
                    yield from self._unknown_loop(node, node.named_children, branch)
                case "function_definition":
                    name = self._written(node.child_by_field_name("name"))
                    self._functions[name] = node.children_by_field_name("body")
                case kind if kind in _SUBSHELLS:
                    before = self._variables.copy()
                    yield from self._visit(node.named_children, branch)
                    self._variables, self._leaving = before, ""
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
            piece if piece.startswith("'") else self._variables.expand(piece) for piece in pieces
        )

    def _placed(self, command: ShellCommand, branch: _Branch) -> ShellCommand:
        return replace(
            command,
            conditions=branch.conditions,
            is_one_of_several=branch.is_one_of_several,
            branches=branch.numbers,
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
                numbers = (*branch.numbers, next(self._branch_numbers))
                yield replace(command, conditions=branch.conditions, branches=numbers)
                if command.text.partition(" ")[0] in self._functions:
                    yield from self._perhaps_call(command.text.partition(" ")[0], branch)

    def _effects(self, node: Node, branch: _Branch) -> Iterator[ShellCommand]:
        """Follow a command that calls a function, leaves the code around it, or sets variables."""
        name = self._expanded(self._written(node.child_by_field_name("name"))).replace('"', "")
        words = [self._written(word) for word in node.children_by_field_name("argument")]
        if name in self._functions:
            yield from self._call(name, words, branch)
        elif name in ("exit", "return", "break", "continue"):
            # A failed check asks the user to mend something, and to run the script again.
            is_failed_check = name == "exit" and branch.conditions and words not in ([], ["0"])
            self._leaving = "" if is_failed_check else name
        elif name in ("read", "getopts", "let"):
            self._forget(" ".join(words))
        elif name in ("source", ".", "eval"):
            self._variables.unsure.update(self._variables.values)
        if "$" in name and name not in self._functions:  # "$@", or install_$part
            if not words or not _VARIABLE_USE.fullmatch(name) or name[1:].isdecimal():
                yield from self._perhaps_call(re.sub(r"\$\{?[\w@*]+\}?", "*", name), branch)
        elif name not in ("echo", "printf"):  # as in `retry install_all`
            for word in words:
                if word.strip("\"'") in self._functions:
                    yield from self._perhaps_call(word.strip("\"'"), branch)

    def _call(self, name: str, words: list[str], branch: _Branch) -> Iterator[ShellCommand]:
        """Visit a function's body, with these words as $1, $2 and so on."""
        if name in self._running or (name in self._called and self._is_over_budget(1)):
            return
        self._called.add(name)
        before = self._variables.copy()
        given = [(self._expanded(word), before.are_sure(word)) for word in words]
        self._running[name] = {str(number) for number in range(1, 10)}
        self._forget(" ".join(self._running[name]))
        for number, (word, is_sure) in enumerate(given[:9], 1):
            self._variables.assign(str(number), word, is_sure=is_sure)
        yield from self._visit(self._functions[name], branch)
        for local in self._running.pop(name):
            value = shlex.quote(before.values[local]) if local in before.values else "$"
            self._variables.assign(local, value, is_sure=local not in before.unsure)
        if self._leaving != "exit":
            self._leaving = ""

    def _perhaps_call(self, pattern: str, branch: _Branch) -> Iterator[ShellCommand]:
        """Visit the functions of a matching name that have not run, as code that may."""
        for name in list(self._functions):
            if name not in self._called and fnmatchcase(name, pattern):
                before = self._variables.copy()
                yield from self._call(name, [], self._undecided(branch))
                self._leaving = ""
                self._variables = _agreed([before, self._variables])

    def _is_over_budget(self, passes: int) -> bool:
        """Count more passes through code that has been seen, unless they would be too many."""
        if self._loop_passes + passes > _MOST_LOOP_PASSES:
            return True
        self._loop_passes += passes
        return False

    def _forget(self, text: str) -> None:
        for name in re.findall(r"\w+", text):
            self._variables.values.pop(name, None)

    def _declare_local(self, node: Node) -> None:
        if self._running and node.children[0].type in ("local", "declare", "typeset"):
            names = [self._written(part).partition("=")[0] for part in node.named_children]
            self._running[next(reversed(self._running))].update(names)

    def _assignment(self, node: Node) -> None:
        """Follow `A=1`. After `A+=1`, and for an array, the value is not known."""
        target, _, value = self._written(node).partition("=")
        name = re.split(r"\W", target)[0]
        if name == target:
            is_sure = self._variables.are_sure(value)
            self._variables.assign(name, self._expanded(value), is_sure=is_sure)
        else:
            self._forget(name)

    def _outcome(self, test: str) -> bool | None:
        """Return whether a test holds with the present values, or None if only a run could tell."""
        words = _literal_words(self._expanded(test))
        return outcome_of(words) if words else None

    def _sure_outcome(self, test: str) -> bool | None:
        return self._outcome(test) if self._variables.are_sure(test) else None

    def _list(self, node: Node, branch: _Branch) -> Iterator[ShellCommand]:
        """Visit `a && b || c`. A command that is no test is expected to succeed."""
        steps: list[tuple[str, Node]] = []
        while node.type == "list":
            operator = "||" if any(part.type == "||" for part in node.children) else "&&"
            steps.append((operator, node.named_children[-1]))
            node = node.named_children[0]
        steps.append(("&&", node))

        holds: bool | None = True  # for the steps so far; None if that is not known
        is_expected = True
        for operator, step in reversed(steps):
            written = self._written(step)[:LONGEST_LINE]
            if holds is not None and holds != (operator == "&&"):
                continue
            outcome = self._sure_outcome(written)
            # Whether the script goes on is too much to rest on an expectation.
            goes_on = is_expected and operator == "&&" and not re.match("exit|return", written)
            if holds is not None or goes_on:
                yield from self._visit([step], branch)
                is_expected = not _ASKS.match(written)
            else:
                yield from self._alternatives([([step], branch)])
                is_expected = is_expected and operator == "||"
            if holds is not None or outcome == (operator == "||"):
                holds = outcome

    def _for_loop(self, node: Node, branch: _Branch) -> Iterator[ShellCommand]:
        """Visit the body once for each value, or just once if the values are not known."""
        name = self._written(node.child_by_field_name("variable"))
        written = " ".join(map(self._written, node.children_by_field_name("value")))
        values = _literal_words(self._expanded(written))
        body = node.children_by_field_name("body")
        if not values or "*" in written or self._is_over_budget(len(values)):
            self._forget(name)
            yield from self._unknown_loop(node, body, branch)
            return
        is_sure = self._variables.are_sure(written) and "{" not in written
        for value in values:
            self._variables.assign(name, shlex.quote(value), is_sure=is_sure)
            yield from self._visit(body, branch)
            if self._leaving == "continue":
                self._leaving = ""
        if self._leaving == "break":
            self._leaving = ""

    def _unknown_loop(
        self, loop: Node, body: list[Node], branch: _Branch
    ) -> Iterator[ShellCommand]:
        """Visit a body once. What it assigns may have another value in a later pass."""
        self._variables.unsure.update(re.findall(r"\b(\w+)(?:\+?=|\+\+)", self._written(loop)))
        yield from self._alternatives([(body, branch)])

    def _if_statement(self, node: Node, branch: _Branch) -> Iterator[ShellCommand]:
        """Visit each branch that may be taken. One that the defaults speak against comes last."""
        later = [part for part in node.children if part.type in ("elif_clause", "else_clause")]
        likely: list[tuple[list[Node], _Branch]] = []
        unlikely: list[tuple[list[Node], _Branch]] = []
        for clause in [node, *later]:
            parts = [part for part in clause.named_children if part not in later]
            conditions, test = branch.conditions, "true"
            if clause.type != "else_clause" and parts:
                conditions += (self._written(parts[0]),)
                then = next((part for part in clause.children if part.type == "then"), clause)
                test = self._text(parts[0].start_byte, then.start_byte).strip("; \t\n")
            way = (parts, replace(branch, conditions=conditions))
            outcome = self._sure_outcome(test)
            if outcome is True and not (likely or unlikely):
                # An `else` has no test of its own, and is a branch all the same.
                yield from self._visit(
                    parts, replace(branch, conditions=(*branch.conditions, test))
                )
                return
            if outcome is not False:
                (unlikely if self._outcome(test) is False else likely).append(way)
            if outcome is True:
                break
        yield from self._alternatives([*likely, *unlikely])

    def _case_statement(self, node: Node, branch: _Branch) -> Iterator[ShellCommand]:
        """Visit the item that a known value selects, or else every item."""
        written = self._written(node.child_by_field_name("value"))
        value = _literal_words(self._expanded(written))
        is_sure = bool(value) and self._variables.are_sure(written)
        alternatives = []
        for item in node.named_children:
            if item.type != "case_item":
                continue
            labels = item.children_by_field_name("value")
            patterns = [self._expanded(self._written(label)).strip("\"'") for label in labels]
            body = [part for part in item.named_children if part not in labels]
            if value and any(fnmatchcase(value[0], pattern) for pattern in patterns):
                yield from self._visit(body, branch)
                if not is_sure or self._leaving == "exit":  # as after a text on usage
                    self._leaving = ""
                return
            is_sure = is_sure and not any("$" in pattern for pattern in patterns)
            is_one_line = item.start_point[0] == item.end_point[0]
            conditions = (*branch.conditions, "|".join(patterns))
            way = replace(branch, conditions=conditions, is_one_of_several=is_one_line)
            alternatives.append((body, way))
        if not is_sure:
            yield from self._alternatives(alternatives)

    def _undecided(self, branch: _Branch) -> _Branch:
        return replace(branch, numbers=(*branch.numbers, next(self._branch_numbers)))

    def _alternatives(self, branches: list[tuple[list[Node], _Branch]]) -> Iterator[ShellCommand]:
        """Visit code that may or may not run. Afterwards, a variable that it changes is unknown."""
        ends = [self._variables]
        for nodes, branch in branches:
            self._variables = ends[0].copy()
            yield from self._visit(nodes, self._undecided(branch))
            if self._leaving != "exit":
                ends.append(self._variables)
            self._leaving = ""
        self._variables = _agreed(ends)


def _agreed(ends: list[Variables]) -> Variables:
    """Return the variables that are the same at the end of each way through some code."""
    agreed = ends[0].copy()
    for end in ends[1:]:
        agreed.unsure |= end.unsure
        for name, value in ends[0].values.items():
            if end.values.get(name) != value:
                agreed.values.pop(name, None)
    return agreed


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
