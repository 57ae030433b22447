"""Find the folders that ship with envbuild."""

import hashlib
import io
import os
import tokenize
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Literal

PACKAGE = Path(__file__).resolve().parent.parent
INSTALLED = (PACKAGE / "_shipped").is_dir()


def shipped(folder: Literal["catalog", "extensions", "lockfiles", "recipes", "templates"]) -> Path:
    """Return a shipped folder: inside the package in a wheel, and beside it in a checkout."""
    return (PACKAGE / "_shipped" if INSTALLED else PACKAGE.parent) / folder


def _fail(error: OSError) -> None:
    raise error


def _files_in(top: Path) -> Iterator[Path]:
    """Yield a file, or a folder's files in a fixed order.

    A missing folder is an error: after a rename, a cache key would stop following the code.
    """
    if top.is_file():
        yield top
        return
    for parent, folders, names in os.walk(top, onerror=_fail):
        folders[:] = sorted(set(folders) - {"__pycache__", "_shipped"})
        for name in sorted(names):
            yield Path(parent, name)


def without_prose(source: str) -> str:
    """Return Python source without its comments, its docstrings and its blank lines.

    The rest stays as text, because tokens and syntax trees differ between releases of Python.
    """
    lines = source.split("\n")
    tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
    starts_statement = True
    for token, following in pairwise(tokens):
        first, last = token.start[0] - 1, token.end[0] - 1
        is_whole_statement = starts_statement and following.type == tokenize.NEWLINE
        if token.type == tokenize.COMMENT:
            lines[first] = lines[first][: token.start[1]].rstrip()
        elif token.type == tokenize.STRING and is_whole_statement:
            lines[first : last + 1] = [""] * (last + 1 - first)
        elif last > first:
            # A blank line inside a string is part of its value, so keep it from being dropped.
            for index in range(first + 1, last):
                lines[index] = lines[index] or " \\n"
        if token.type not in (tokenize.COMMENT, tokenize.NL):
            starts_statement = token.type in (tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT)
    return "\n".join(line for line in lines if line)


@cache
def code_digest(*packages: str, without: tuple[str, ...] = ()) -> str:
    """Hash what these packages or modules do, for the key of a result that is costly to make.

    Comments and docstrings do not count, so that rewording one recompiles nothing. Nor do the
    packages and modules in `without`.
    """
    left_out = {file for package in without for file in _files_in(PACKAGE / package)}
    digest = hashlib.sha256()
    for package in packages:
        for file in _files_in(PACKAGE / package):
            if file in left_out:
                continue
            content = file.read_bytes()
            if file.suffix == ".py":
                content = without_prose(content.decode()).encode()
            digest.update(file.name.encode() + content)
    return digest.hexdigest()


@cache
def program_digest() -> str:
    """Hash every byte of envbuild's code and templates, some of which end up in its outputs."""
    digest = hashlib.sha256()
    for top in (PACKAGE, shipped("templates")):
        for file in _files_in(top):
            digest.update(file.name.encode() + file.read_bytes())
    return digest.hexdigest()
