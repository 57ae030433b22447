"""Ask the real preprocessor for the text that a compile command would compile."""

from __future__ import annotations

import functools
import os
import re
import subprocess
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from .arguments import without_outputs
from .threads import allowed_threads

# Stands for the host's pass, where the others are known by a GPU architecture such as 86.
HOST = 0
# A line of `nvcc --dryrun` that preprocesses the source, for the host or for one architecture.
_NVCC_STEP = re.compile(r'(?m)^#\$ (.* -E .*) -o "[^"]*\.ii" *$')
_ARCHITECTURE = re.compile(r"-D__CUDA_ARCH__=(\d+)0\b")
_RAW_STRING = r'(?:u8|[uUL])?R"(?P<fence>[^\s()\\]*)\((?s:.*?)\)(?P=fence)"'
_TOKEN = re.compile(
    rf"""({_RAW_STRING}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\d(?:'?[\w.])*|\w+|::|->|\S)"""
)
_LINE_MARKER = re.compile(r'\n# \d+ "(.*)"[ \d]*(?=\n)')


class PreprocessedText(NamedTuple):
    """This is preprocessed text that comes from one file."""

    file: str
    text: str


class TranslationUnit(NamedTuple):
    """One translation unit, as the compiler proper reads it."""

    pieces: tuple[PreprocessedText, ...]
    # Also those that leave no text, such as a header that only includes others.
    files: frozenset[str]


def tokens(text: str) -> list[str]:
    """Split preprocessed C++ into names, literals and punctuation."""
    return [token for token, _ in _TOKEN.findall(text)]


def is_same_code(first: str, second: str) -> bool:
    """Return whether two texts differ in nothing but the space between their tokens."""
    return first == second or tokens(first) == tokens(second)


def passes(command: list[str]) -> dict[int, tuple[str, ...]]:
    """Return the preprocessor's command for each pass over the source, by architecture.

    gcc has only the HOST pass. nvcc is asked for its own commands, because it defines macros.
    """
    kept = without_outputs(command)
    if os.path.basename(command[0]) != "nvcc":
        return {HOST: (*kept, "-E")}
    steps = subprocess.run([*kept, "-c", "--dryrun"], capture_output=True, check=True).stderr
    commands: dict[int, tuple[str, ...]] = {}
    for step in _NVCC_STEP.findall(os.fsdecode(steps)):
        architecture = _ARCHITECTURE.search(step)
        # nvcc, too, hands each of its steps to the shell.
        commands[int(architecture[1]) if architecture else HOST] = ("sh", "-c", step)
    return commands


_real_folder = functools.lru_cache(maxsize=None)(os.path.realpath)


@functools.lru_cache(maxsize=None)
def _real_path(marked: str) -> str:
    """Resolve the name in a line marker. Thousands of headers lie in a few folders."""
    path = os.fsdecode(marked.encode("latin-1"))
    folder, name = os.path.split(path)
    if name in ("", ".", "..") or os.path.islink(path):
        return os.path.realpath(path)
    return os.path.join(_real_folder(folder), name)


def preprocess_ahead(commands: Iterable[tuple[str, ...]]) -> None:
    """Run passes side by side if there are threads for it. `preprocess` then has them at hand."""
    if allowed_threads() > 1:
        with ThreadPoolExecutor(allowed_threads()) as pool:
            list(pool.map(preprocess, commands))


@functools.lru_cache(maxsize=None)
def preprocess(command: tuple[str, ...]) -> TranslationUnit:
    """Run one pass, and cut its output where it goes from one file to another."""
    output = subprocess.run(command, capture_output=True, check=True).stdout
    parts = _LINE_MARKER.split("\n" + output.decode("latin-1"))
    files, texts = parts[1::2], parts[2::2]
    paths = [_real_path(file) for file in files]
    # Join the neighbouring texts of one file.
    runs: list[tuple[str, list[str]]] = []
    for path, text in zip(paths, texts):
        if not text.strip():
            continue
        if not runs or runs[-1][0] != path:
            runs.append((path, []))
        runs[-1][1].append(text)
    pieces = tuple(PreprocessedText(path, "".join(run)) for path, run in runs)
    return TranslationUnit(pieces, frozenset(paths))
