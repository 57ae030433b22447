"""Compare a file as it is preprocessed with all of torch's headers, and with fewer."""

from __future__ import annotations

import re

from .declarations import Declaration, declarations
from .origins import Origins, own_tokens
from .preprocessor import TranslationUnit, is_same_code

# The arguments of a call can lead the compiler into these without the code's naming them.
_ALWAYS_SEARCHED = ("at", "c10", "caffe2", "std")
_PYBIND = re.compile(r"\bpybind11\b|\bpy ::|\bnamespace py\b")
# pybind11 picks these by type, inside its own templates.
_CONVERTER = re.compile(r"\bnamespace\s+pybind11\b|\btype_caster\s*<")


def _torch_texts(unit: TranslationUnit, origins: Origins) -> dict[str, str]:
    """Return the text that each of torch's headers adds to the unit."""
    texts: dict[str, str] = {}
    for file, text in unit.pieces:
        if file.startswith(origins.torch):
            texts[file] = texts.get(file, "") + text
    return texts


def _system_lines(unit: TranslationUnit, origins: Origins) -> set[str]:
    """Return the lines from the system's headers, regardless of their order and file.

    The C library leaves a typedef to whichever header comes first.
    """
    lines: set[str] = set()
    for file, text in unit.pieces:
        if file.startswith(origins.system) and not file.startswith(origins.torch):
            lines.update(text.split("\n"))
    return {line.strip() for line in lines} - {""}


def uses_pybind11(unit: TranslationUnit, origins: Origins) -> bool:
    """Return whether the package's own code names pybind11, once its macros are expanded."""
    return bool(_PYBIND.search(" ".join(own_tokens(unit, origins))))


def _words_to_reach(declaration: Declaration) -> set[str]:
    """Return the words that code must have in order to use a declaration."""
    namespaces, name, is_function = declaration
    if namespaces[:1] and namespaces[0] in _ALWAYS_SEARCHED:
        namespaces = () if is_function else namespaces[1:]
    return {*namespaces, name}


def _has_template(unit: TranslationUnit, name: str, namespaces: set[str]) -> bool:
    """Return whether `unit` declares `name` in namespaces that are all among the given ones."""
    for file in {piece.file for piece in unit.pieces if name in piece.text}:
        declared = declarations("".join(piece.text for piece in unit.pieces if piece.file == file))
        for candidate in declared.named + declared.announced:
            if candidate.name == name and namespaces.issuperset(candidate.namespaces):
                return True
    return False


def _could_use_any(missing: str, own_words: set[str], light: TranslationUnit) -> bool:
    """Return whether code with these words could depend on a declaration in `missing`."""
    declared = declarations(missing)
    if any(_words_to_reach(named) <= own_words for named in declared.named):
        return True
    missing_types = {named.name for named in declared.named if not named.is_function}
    for namespaces, name, signature in declared.found_by_type:
        # Code that compiles without a class has no value of it to give to an operator.
        if not missing_types.isdisjoint(signature):
            continue
        qualifiers = {word for word, after in zip(signature, signature[1:]) if after == "::"}
        if not {*namespaces, *qualifiers}.difference(_ALWAYS_SEARCHED) <= own_words:
            continue
        # A specialisation does not matter if its template is missing as well.
        if name == "operator" or _has_template(light, name, {*namespaces, *qualifiers}):
            return True
    return False


def _missing_text(heavy: TranslationUnit, light: TranslationUnit, origins: Origins) -> str | None:
    """Return the text of torch's headers that `light` lacks, or None if another one differs."""
    heavy_texts, light_texts = _torch_texts(heavy, origins), _torch_texts(light, origins)
    absent = {file: text for file, text in heavy_texts.items() if file not in light.files}
    for file in sorted(light.files):
        text = light_texts.get(file, "")
        if is_same_code(text, heavy_texts.get(file, "")):
            continue
        # Of two headers with the same content, `#pragma once` admits whichever comes first.
        twins = [twin for twin in absent if absent[twin] == text]
        if file in heavy.files or not twins:
            return None
        del absent[twins[0]]
    return "".join(piece.text for piece in heavy.pieces if piece.file in absent)


def has_same_meaning(heavy: TranslationUnit, light: TranslationUnit, origins: Origins) -> bool:
    """Return whether `light` is `heavy` less some whole headers of torch, which nothing needs.

    Equal text rules out every effect of a lost macro. A lost overload leaves the text equal,
    so the package's own code must also have no word for a declaration that goes missing.
    """
    own_code = own_tokens(heavy, origins)
    if own_code != own_tokens(light, origins):
        return False
    if _system_lines(heavy, origins) != _system_lines(light, origins):
        return False
    missing = _missing_text(heavy, light, origins)
    if missing is None:
        return False
    if uses_pybind11(heavy, origins) and _CONVERTER.search(missing):
        return False
    return not _could_use_any(missing, set(own_code), light)
