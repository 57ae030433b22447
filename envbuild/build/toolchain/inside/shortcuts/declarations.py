"""List what preprocessed C++ declares outside classes and functions."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from .preprocessor import tokens

_CLOSING = {"(": ")", "{": "}", "<": ">"}
_WITH_BRACKETS = ("__attribute__", "alignas", "decltype", "static_assert")
# The last word before the bracket in `typedef struct {` or `typedef int (*f)()`
_KEYWORDS = ("struct", "class", "union", "enum", "void", "int")
_AFTER_NAME = frozenset("(=:[;{")
_NO_DECLARATION = re.compile(r"(?m)\[\[.*?\]\]|^#pragma .*")


class Declaration(NamedTuple):
    """A name that is declared in a namespace."""

    namespaces: tuple[str, ...]
    name: str
    is_function: bool


class FoundByType(NamedTuple):
    """An operator or a specialisation. Code can depend on one without naming it."""

    namespaces: tuple[str, ...]
    # The name of the template that it specialises, or "operator".
    name: str
    # Its tokens up to the body.
    signature: list[str]


class Declared(NamedTuple):
    """This is all that a text declares, by the way in which code can come to use it."""

    named: list[Declaration]
    # Classes that are announced without a body.
    announced: list[Declaration]
    found_by_type: list[FoundByType]


def _read_bracket(stream: Iterator[str], opening: str) -> list[str]:
    """Read to the end of the bracket that has just opened, and return what it holds."""
    inside = []
    for token in stream:
        if token == _CLOSING[opening]:
            break
        inside.append(token)
        if token == opening or (opening == "<" and token in "({"):
            inside += _read_bracket(stream, token)
    return inside


def _declared_name(head: list[str]) -> str | None:
    """Find the name in the tokens that come before a declaration's parameters, value or body."""
    head = [token for token in head if token != "final"]
    is_member = head[-2:-1] == ["::"] and head[0] != "using"
    if len(head) < 2 or is_member or {"namespace", "operator"} & set(head):
        return None
    return head[-1] if head[-1].isidentifier() and head[-1] not in _KEYWORDS else None


def _may_be_function(head: list[str], following: str) -> bool:
    """Return whether a declaration is, or may bring in, a function. `following` ends the head."""
    if head[-3:-1] == ["constexpr", "Symbol"]:
        return False  # torch has a constant for each operator and argument: `Symbol x(...)`
    return following == "(" or (head[0], following) == ("using", ";")


class _Reader:
    """This reads one statement after another at namespace level, and skips every body."""

    def __init__(self, text: str) -> None:
        self.declared = Declared([], [], [])
        self._stream = iter(tokens(_NO_DECLARATION.sub(" ", text)))
        # For each open brace, the namespaces that it opened: two for `namespace a::b {`.
        self._scopes: list[list[str]] = []
        self._start_statement()

    def _start_statement(self) -> None:
        # The statement so far: its tokens outside brackets, and those inside.
        self._head: list[str] = []
        self._bracketed: list[str] = []
        self._is_past_name = False
        self._is_specialisation = False
        self._specialised_template = ""

    def read(self) -> None:
        """Fill `declared`."""
        for token in self._stream:
            head = self._head
            if token == "{" and ("namespace" in head or (len(head) == 2 and head[0] == "extern")):
                self._open_scope()
            elif token == "}":
                del self._scopes[-1:]
                self._start_statement()
            elif token == "(" and head and head[-1] in _WITH_BRACKETS:
                _read_bracket(self._stream, token)
                head.pop()
            elif token == "<" and not self._is_past_name and "operator" not in head:
                self._read_template_arguments()
            elif token in _AFTER_NAME:
                self._read_after_name(token)
            else:
                head.append(token)

    def _open_scope(self) -> None:
        if self._head[0] == "namespace":
            self._scopes.append([word for word in self._head[1:] if word != "::"])
        else:  # `inline namespace` and `extern "C"` hide no names
            self._scopes.append([])
        self._start_statement()

    def _namespaces(self) -> tuple[str, ...]:
        return tuple(itertools.chain.from_iterable(self._scopes))

    def _read_template_arguments(self) -> None:
        """Read `<...>`. `template <>` and `struct Name<...>` show a specialisation."""
        arguments = _read_bracket(self._stream, "<")
        self._bracketed += arguments
        is_class = "struct" in self._head or "class" in self._head
        if self._head[:1] == ["template"] and (is_class or not arguments):
            self._is_specialisation = True

    def _read_after_name(self, token: str) -> None:
        """Read a token that starts a declaration's parameters, value or body, or that ends it."""
        if not self._is_past_name:
            self._note_name(token)
            self._is_past_name = True
        if token == "(":
            self._bracketed += _read_bracket(self._stream, token)
        elif token == "{":
            _read_bracket(self._stream, token)
        if token in (";", "{"):
            self._end_statement()

    def _note_name(self, following: str) -> None:
        head = self._head
        if self._is_specialisation:
            self._specialised_template = [word for word in head if word != "final"][-1]
            return
        name = _declared_name(head)
        if not name:
            return
        namespaces = self._namespaces()
        # This adds nothing: torch/types.h already has `using namespace at` there.
        is_repeated = namespaces == ("torch",) and head[:3] == ["using", "at", "::"]
        if following == ";" and head[-2] in ("class", "struct"):
            self.declared.announced.append(Declaration(namespaces, name, False))
        elif not is_repeated:
            is_function = _may_be_function(head, following)
            self.declared.named.append(Declaration(namespaces, name, is_function))

    def _end_statement(self) -> None:
        is_operator = "operator" in self._head
        if is_operator or self._is_specialisation:
            name = "operator" if is_operator else self._specialised_template
            signature = [*self._head, *self._bracketed]
            self.declared.found_by_type.append(FoundByType(self._namespaces(), name, signature))
        self._start_statement()


def declarations(text: str) -> Declared:
    """Return what preprocessed C++ declares at namespace level."""
    reader = _Reader(text)
    reader.read()
    return reader.declared
