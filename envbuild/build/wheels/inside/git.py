#!/usr/bin/env python
"""Stand in for git in a build, whose copy of the source is not a repository.

It answers the questions with which a setup.py labels its version, from the commit in
SOURCE_COMMIT. Any other command fails as git does outside a repository.
"""

from __future__ import annotations

import os
import re
import sys

SHORT_LENGTH = 7
_FORMAT = re.compile(r"--(?:pretty|format)=(?:t?format:)?[\"']?%([hH])[\"']?")


def answer(command: str, arguments: list[str], commit: str) -> str | None:
    """Return what git would print, or None if the command needs a real repository."""
    if command == "submodule" and arguments[:1] in (["init"], ["sync"], ["update"]):
        return ""  # the submodules came with the source
    if not commit:
        return None
    if command == "rev-parse" and "HEAD" in arguments and "--abbrev-ref" in arguments:
        return "HEAD\n"  # no branch is checked out
    if command == "rev-parse" and "HEAD" in arguments:
        for argument in arguments:
            if argument.startswith("--short"):
                return commit[: int(argument.partition("=")[2] or SHORT_LENGTH)] + "\n"
        return commit + "\n"
    if command == "describe" and "--always" in arguments:
        return commit[:SHORT_LENGTH] + "\n"
    if command in ("log", "show"):
        for argument in arguments:
            hash_format = _FORMAT.fullmatch(argument)
            if hash_format:
                return (commit if hash_format[1] == "H" else commit[:SHORT_LENGTH]) + "\n"
    return None


def main(arguments: list[str]) -> int:
    """Answer a command line of git's, and return the exit status."""
    while arguments[:1] in (["-C"], ["-c"]):
        arguments = arguments[2:]
    text = None
    if arguments:
        text = answer(arguments[0], arguments[1:], os.environ["SOURCE_COMMIT"])
    if text is None:
        print("fatal: not a git repository: envbuild builds a copy without .git", file=sys.stderr)
        return 128
    sys.stdout.write(text)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
