"""Read a source file with every header of its own that it might include."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

_LITERAL = r""""(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*'"""
_COMMENT_OR_LITERAL = re.compile(rf"//[^\n]*|/\*.*?\*/|({_LITERAL})", re.DOTALL)
_INCLUDE = re.compile(r"""(?m)^[ \t]*#[ \t]*include[ \t]*(?:(["<])([^">\n]+)[">])?""")


class OwnCode(NamedTuple):
    # Without comments, literals and include lines.
    text: str
    words: frozenset[str]
    # The names by which it includes the files under the `known` folders.
    known_headers: frozenset[str]


def without_literals(text: str) -> str:
    return re.sub(_LITERAL, '""', text)


def read_own_code(source: str, search: list[str], known: list[str]) -> OwnCode | None:
    """Every branch of an `#if` counts. None if a macro names a file to include.

    A header that is in none of the `search` folders is the compiler's.
    """
    tops = tuple(os.path.realpath(folder) + "/" for folder in known)
    waiting, seen, texts, known_headers = [source], {os.path.realpath(source)}, [], set()
    while waiting:
        path = waiting.pop()
        with open(path, encoding="latin-1") as file:
            joined = file.read().replace("\xef\xbb\xbf", "").replace("\\\n", "")
        text = _COMMENT_OR_LITERAL.sub(lambda found: found[1] or " ", joined)
        for bracket, name in _INCLUDE.findall(text):
            if not name:
                return None
            folders = [os.path.dirname(path), *search] if bracket == '"' else search
            for header in filter(os.path.isfile, (os.path.join(one, name) for one in folders)):
                real = os.path.realpath(header)
                if real.startswith(tops):
                    known_headers.add(name)
                elif real not in seen:
                    seen.add(real)
                    waiting.append(header)
        texts.append(without_literals(_INCLUDE.sub("", text)))
    whole = "\n".join(texts)
    return OwnCode(whole, frozenset(re.findall(r"[A-Za-z_]\w*", whole)), frozenset(known_headers))
