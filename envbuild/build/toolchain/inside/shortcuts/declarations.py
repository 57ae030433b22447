"""List what preprocessed C++ declares outside classes and functions."""

from __future__ import annotations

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
    namespaces: tuple[str, ...]
    name: str
    is_function: bool


class FoundByType(NamedTuple):
    """An operator or a template's specialisation. Code can depend on one without naming it."""

    namespaces: tuple[str, ...]
    # The name of the template that it specialises, or "operator".
    name: str
    # Its tokens up to the body.
    signature: list[str]


class Declared(NamedTuple):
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
    if head[-3:-1] == ["constexpr", "Symbol"]:
        return False  # torch has a constant for each operator and argument: `Symbol x(...)`
    return following == "(" or (head[0], following) == ("using", ";")


def declarations(text: str) -> Declared:
    """Read the declarations at namespace level, and skip every body."""
    stream = iter(tokens(_NO_DECLARATION.sub(" ", text)))
    declared = Declared([], [], [])
    scopes: list[list[str]] = []
    # The statement so far: its tokens outside brackets, and those inside.
    head: list[str] = []
    bracketed: list[str] = []
    is_named = is_specialisation = False
    specialised = ""
    for token in stream:
        if token == "{" and ("namespace" in head or (len(head) == 2 and head[0] == "extern")):
            is_transparent = head[0] != "namespace"
            scopes.append([] if is_transparent else [word for word in head[1:] if word != "::"])
        elif token == "}":
            del scopes[-1:]
        elif token == "(" and head[-1:] and head[-1] in _WITH_BRACKETS:
            _read_bracket(stream, token)
            head.pop()
            continue
        elif token == "<" and not is_named and "operator" not in head:
            inside = _read_bracket(stream, token)
            bracketed += inside
            if head[:1] == ["template"] and (not inside or {"struct", "class"} & set(head)):
                is_specialisation = True
            continue
        elif token in _AFTER_NAME:
            if is_specialisation and not is_named:
                specialised = [word for word in head if word != "final"][-1]
            name = None if is_named or is_specialisation else _declared_name(head)
            around = tuple(part for scope in scopes for part in scope)
            if name and token == ";" and head[-2] in ("class", "struct"):
                declared.announced.append(Declaration(around, name, False))
            # torch/types.h has `using namespace at` there.
            elif name and not (around == ("torch",) and head[:3] == ["using", "at", "::"]):
                declared.named.append(Declaration(around, name, _may_be_function(head, token)))
            is_named = True
            if token == "(":
                bracketed += _read_bracket(stream, token)
            if token not in ";{":
                continue
            if token == "{":
                _read_bracket(stream, token)
            if is_specialisation or "operator" in head:
                name = "operator" if "operator" in head else specialised
                declared.found_by_type.append(FoundByType(around, name, [*head, *bracketed]))
        else:
            head.append(token)
            continue
        head, bracketed = [], []
        is_named = is_specialisation = False
    return declared
