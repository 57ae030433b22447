"""List the names that preprocessed C++ declares outside classes and functions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from .own_code import without_literals

_TOKEN = re.compile(r'\w+|::|->|\[\[|""|\S')
_CLOSING = {"(": ")", "{": "}", "<": ">"}
_WITH_BRACKETS = ("__attribute__", "alignas", "decltype", "static_assert")
# The last word before the bracket in `typedef struct {` or `typedef int (*f)()`
_KEYWORDS = ("struct", "class", "union", "enum", "void", "int")
_AFTER_NAME = frozenset("(=:[;{")


class Declaration(NamedTuple):
    namespaces: tuple[str, ...]
    name: str
    is_function: bool


def _skip(tokens: Iterator[str], opening: str) -> None:
    """To the end of the bracket that has just opened."""
    for token in tokens:
        if token == _CLOSING[opening]:
            return
        if token == opening or (opening == "<" and token in "({"):
            _skip(tokens, token)


def _declared(head: list[str], following: str) -> str | None:
    """From the tokens that come before a declaration's parameters, value or body."""
    head = [token for token in head if token != "final"]
    if following == ";" and head[-2:-1] in (["class"], ["struct"]):
        return None  # it only announces a class
    is_member = head[-2:-1] == ["::"] and head[0] != "using"
    if len(head) < 2 or is_member or {"namespace", "operator"} & set(head):
        return None
    return head[-1] if head[-1].isidentifier() and head[-1] not in _KEYWORDS else None


def _may_be_function(head: list[str], following: str) -> bool:
    if head[-3:-1] == ["constexpr", "Symbol"]:
        return False  # torch has a constant for each operator and argument: `Symbol x(...)`
    return following == "(" or (head[0], following) == ("using", ";")


def declarations(text: str) -> Iterator[Declaration]:
    tokens = iter(_TOKEN.findall(without_literals(re.sub(r"\[\[.*?\]\]", " ", text))))
    scopes: list[list[str]] = []
    head: list[str] = []
    is_named = False
    for token in tokens:
        if token == "{" and ("namespace" in head or head == ["extern", '""']):
            is_transparent = head[0] != "namespace"
            scopes.append([] if is_transparent else [one for one in head[1:] if one != "::"])
        elif token == "}":
            del scopes[-1:]
        elif token == "(" and head[-1:] and head[-1] in _WITH_BRACKETS:
            _skip(tokens, token)
            head.pop()
            continue
        elif token == "<" and not is_named and "operator" not in head:
            _skip(tokens, token)
            continue
        elif token in _AFTER_NAME:
            name = None if is_named else _declared(head, token)
            around = tuple(part for scope in scopes for part in scope)
            # torch/types.h has `using namespace at` there.
            if name and not (around == ("torch",) and head[:3] == ["using", "at", "::"]):
                yield Declaration(around, name, _may_be_function(head, token))
            is_named = True
            if token in _CLOSING:
                _skip(tokens, token)
            if token not in ";{":
                continue
        else:
            head.append(token)
            continue
        head, is_named = [], False
