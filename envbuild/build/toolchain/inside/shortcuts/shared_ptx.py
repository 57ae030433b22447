"""Assemble several GPUs' machine code from one PTX, so that nvcc parses the file once for them."""

from __future__ import annotations

import functools
import re
from collections import Counter
from typing import Any

from .origins import Origins, own_tokens
from .preprocessor import HOST, TranslationUnit, is_same_code, passes, preprocess, preprocess_ahead

_TARGET = re.compile(r"-gencode=arch=compute_(\d+),code=(sm|compute)_\1")
_OTHER_TARGET = re.compile(r"--?(gencode|generate-code|arch|gpu-|code|rdc|reloc|dc$|device-|dlto)")
_WORD = re.compile(r"\w+", re.ASCII)
_CONSTANT = re.compile(r"(?m)^constexpr \w+ (\w+) = \d+;$", re.ASCII)

# Thrust and CUB, which c10/util/complex.h includes, name this after the list of architectures.
_ABI_NAMESPACE = re.compile(r"inline\s+namespace\s+(?:THRUST|CUB)_\w+_NS\b")


@functools.lru_cache(maxsize=None)
def _word_counts(unit: TranslationUnit) -> Counter[str]:
    """Count how often each word occurs in a unit."""
    counts: Counter[str] = Counter()
    for piece in unit.pieces:
        counts.update(_WORD.findall(piece.text))
    return counts


def _comparable(text: str, unit: TranslationUnit) -> str:
    """Drop the ABI namespace's name, and the integer constants that nothing in `unit` uses.

    torch's CUDA_MAX_THREADS_PER_SM is such a constant in most files.
    """

    def drop_if_unused(constant: re.Match[str]) -> str:
        return "" if _word_counts(unit)[constant[1]] == 1 else constant[0]

    return _ABI_NAMESPACE.sub("inline namespace", _CONSTANT.sub(drop_if_unused, text))


def _is_same_program(first: TranslationUnit, second: TranslationUnit) -> bool:
    """Return whether two passes differ in nothing that could change the compiled code."""
    files = [piece.file for piece in first.pieces]
    # With `-P`, the preprocessor names no files, and so there would be nothing to compare.
    if not files or files != [piece.file for piece in second.pieces]:
        return False
    for first_piece, second_piece in zip(first.pieces, second.pieces):
        if first_piece.text != second_piece.text and not is_same_code(
            _comparable(first_piece.text, first),
            _comparable(second_piece.text, second),
        ):
            return False
    return True


def _notices_targets_later(unit: TranslationUnit, origins: Origins) -> bool:
    """Return whether the PTX targets could matter after preprocessing.

    CUB tunes its kernels by `ptxVersion` while it runs. A Thrust or CUB type that passes between
    two files links only if both have the same ABI namespace.
    """
    if {"thrust", "cub"} & set(own_tokens(unit, origins)):
        return True
    return any(re.search(r"[.>]\s*ptxVersion\b", piece.text) for piece in unit.pieces)


def _with_targets(command: list[str], ptx_of: dict[int, int]) -> list[str]:
    """Rewrite the `-gencode` flags, so that each architecture is made from `ptx_of` it."""
    rewritten = []
    for argument in command:
        target = _TARGET.fullmatch(argument)
        if target:
            ptx = ptx_of[int(target[1])]
            code = f"sm_{target[1]}" if target[2] == "sm" else f"compute_{ptx}"
            rewritten.append(f"-gencode=arch=compute_{ptx},code={code}")
        else:
            rewritten.append(argument)
    return rewritten


def with_shared_ptx(command: list[str], settings: dict[str, Any]) -> list[str]:
    """Give each architecture the PTX of the lowest one for which the preprocessed text is equal.

    PTX never crosses a major architecture, whose new instructions the older PTX would not use.
    """
    wanted = set()
    for argument in command:
        target = _TARGET.fullmatch(argument)
        if target:
            wanted.add(int(target[1]))
        elif _OTHER_TARGET.match(argument):
            return command
    if len({sm // 10 for sm in wanted}) == len(wanted):  # no two have one major version
        return command
    plain = passes(command)
    if set(plain) != {HOST, *wanted}:
        return command
    if _notices_targets_later(preprocess(plain[HOST]), Origins.of(settings)):
        return command

    preprocess_ahead(plain.values())
    ptx_of = {}
    for sm in wanted:
        for lower in sorted(sibling for sibling in wanted if sibling // 10 == sm // 10):
            if lower == sm or _is_same_program(preprocess(plain[lower]), preprocess(plain[sm])):
                ptx_of[sm] = lower
                break

    # Fewer PTX targets also shorten __CUDA_ARCH_LIST__, which every pass can read.
    shared = _with_targets(command, ptx_of)
    steps = passes(shared)
    preprocess_ahead(steps.values())
    for sm, step in steps.items():
        if not _is_same_program(preprocess(plain[sm]), preprocess(step)):
            return command
    return shared
