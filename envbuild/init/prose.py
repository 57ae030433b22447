"""Read what a document says outside its commands: versions in sentences, and plain lists."""

import re
from collections.abc import Iterable

from envbuild.core.document import Text
from envbuild.core.errors import InputError
from envbuild.init.clues import Clues
from envbuild.init.documents import Line
from envbuild.init.names import is_on_index, pip_name
from envbuild.solve.recipe import values
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.source.shell import LONGEST_LINE

_NUMBER = r"\d{1,2}\.\d{1,2}(?:\.\d{1,2})?"
_STATED = re.compile(
    r"(?<![\w/.-])(python|pytorch|torch|cuda)(?:\]\([^)]*\))?(?:[ :|*`(]|version|toolkit|v(?=\d))*"
    rf"((?:[<>]=?|==?)? *{_NUMBER}(?:\+cu\d+)?)(\+(?!\w)| or (?:later|higher|newer|above))?"
    rf"(?:[ ,]*(<=? *{_NUMBER}))?",
    re.IGNORECASE,
)
_ITEM = re.compile(
    r"([-*+] +|\d+\. +)?([A-Za-z][\w.-]*) *"
    r"(\(?(?:[<>=~!]=?|[: ] *v?)? *\d+\.[\w.*]+(?: *, *[<>!]=? *[\d.]+)*\)?)?"
    r" *(\(.*\))?[;,.]?"
)


def _plain(line: str) -> str:
    return line[:LONGEST_LINE].replace("\u2265", ">=").replace("\u2264", "<=")


def read_versions(clues: Clues, lines: Iterable[Line]) -> None:
    """Statements such as "Python 3.8" and "PyTorch >= 1.7.0 < 1.11.0"."""
    for line in lines:
        if re.search(r"(pip|conda|mamba)\d* +(install|create)", plain := _plain(line.text)):
            continue
        for subject, version, or_later, upper in _STATED.findall(plain):
            subject = subject.lower().replace("pytorch", "torch")
            version = (">=" if or_later else "") + version.lstrip("= " if or_later else "=")
            version = ",".join(filter(None, (version, upper))).replace(" ", "")
            if subject != "cuda" or version[0].isdigit():
                clues.add_version(subject, Text.at(version, line.text.where))


def _specifier(written: Text) -> str:
    """In a sentence, 1.2 means any 1.2.x."""
    text = written.strip("():v ").replace(" ", "").removesuffix(".")
    try:
        return values.specifier(Text.at(re.sub(r"^(\d+\.\d+)$", r"\1.*", text), written.where))
    except InputError:
        return ""


def read_lists(clues: Clues, lines: Iterable[Line]) -> None:
    """Items such as "- timm 0.4.5". A word that the code does not import may be no package."""
    for line in lines:
        plain = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", _plain(line.text))
        item = _ITEM.fullmatch(re.sub(r"[`'\"]|\*\*", "", plain))
        if not item or not (item[1] or line.is_code):
            continue
        where, name = line.text.where, pip_name(item[2].rstrip(".-_"))
        dependency = Dependency(name, where, _specifier(Text.at(item[3] or "", where)))
        is_requirement = re.match(r"[<>=~]", item[3] or "") and not item[4]
        if name in ("python", "torch", "cuda"):
            continue
        is_requirement = is_requirement or (line.is_code and not item[4])
        if is_requirement and is_on_index(name) and name not in clues.dependencies:
            clues.add(dependency)
        elif dependency.specifier or is_on_index(name):
            clues.if_imported.setdefault(name, dependency)
