"""Read what documents say outside their commands: versions in sentences, and plain lists."""

import re
from collections.abc import Iterator, Sequence

from envbuild.core.document import Text
from envbuild.core.errors import InputError
from envbuild.init.claims import Claim, Mentioned, OnceInstalled, Trust, about_package, with_trust
from envbuild.init.readers.documents import DocumentLine, Topic, documents_of
from envbuild.init.readers.versions import version_claim
from envbuild.init.repository import Repository
from envbuild.knowledge.compat.versions import numbers
from envbuild.knowledge.names.python import is_on_index, pip_name
from envbuild.solve.recipe import values
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.source.shell import LONGEST_LINE

_NUMBER = r"\d{1,2}\.\d{1,2}(?:\.\d{1,2})?"
_STATED_VERSION = re.compile(
    r"(?<![\w/.-])(?P<subject>python|pytorch|torch|cuda)"
    r"(?:\]\([^)]*\))?(?:[ :|*`(]|version|toolkit|v(?=\d))*"
    rf"(?P<version>(?:[<>]=?|==?)? *{_NUMBER}(?:\+cu\d+)?)"
    r"(?!\d|-dev)"
    rf"(?: *(?:[-~\u2013\u2014]|to) *(?P<last>{_NUMBER}))?"
    r"(?P<or_later>\+(?!\w)| or (?:later|higher|newer|above))?"
    rf"(?:[ ,]*(?P<upper_bound><=? *{_NUMBER}))?",
    re.IGNORECASE,
)
_INSTALL_COMMAND = re.compile(r"(pip|conda|mamba)\d* +(install|create)")
_LIST_ITEM = re.compile(
    r"(?P<bullet>[-*+] +|\d+\. +)?(?P<name>[A-Za-z][\w.-]*) *"
    r"(?P<version>\(?(?:[<>=~!]=?|[: ] *v?)? *\d+\.[\w.*]+(?: *, *[<>!]=? *[\d.]+)*\)?)?"
    r" *(?P<remark>\(.*\))?[;,.]?"
)
# In the order in which they are read.
_TRUST_OF_TOPICS = {
    Topic.INSTALLING: Trust.MAIN,
    Topic.UNKNOWN: Trust.MAIN,
    Topic.SIDE: Trust.OPTIONAL,
}


def read_stated_versions(repository: Repository, earlier: Sequence[Claim]) -> Iterator[Claim]:
    """Read statements such as "Python 3.8" and "PyTorch >= 1.7.0 < 1.11.0"."""
    for topic, trust in _TRUST_OF_TOPICS.items():
        for line in _lines_about(repository, topic):
            yield from with_trust(_versions_in(line.text), trust)


def read_plain_lists(repository: Repository, earlier: Sequence[Claim]) -> Iterator[Claim]:
    """Read items such as "- timm 0.4.5" in the sections that are about installing."""
    for line in _lines_about(repository, Topic.INSTALLING):
        if claim := _list_item_claim(line):
            yield claim


def _lines_about(repository: Repository, topic: Topic) -> Iterator[DocumentLine]:
    for document in documents_of(repository):
        yield from (line for line in document.lines if line.topic is topic)


def _with_ascii_signs(line: str) -> str:
    return line[:LONGEST_LINE].replace("\u2265", ">=").replace("\u2264", "<=")


def _versions_in(line: Text) -> Iterator[Claim]:
    text = _with_ascii_signs(line)
    if _INSTALL_COMMAND.search(text):
        return
    for statement in _STATED_VERSION.finditer(text):
        subject = statement["subject"].lower().replace("pytorch", "torch")
        version = statement["version"].replace(" ", "").lstrip("=")
        last = numbers(statement["last"] or "")
        if version[0].isdigit() and last > numbers(version) and subject != "cuda":
            version = f">={version},<{last[0]}.{last[1] + 1}"
        elif statement["or_later"]:
            version = f">={version}"
        if statement["upper_bound"]:
            version += "," + statement["upper_bound"].replace(" ", "")
        # A range of CUDA versions leaves the choice open.
        if subject != "cuda" or version[0].isdigit():
            yield version_claim(subject, Text.at(version, line.where))


def _list_item_claim(line: DocumentLine) -> Claim | None:
    """Claim the package that a line names alone.

    A word in a list may be no package at all. So it counts only if the code imports it, unless it
    is a known package that is written like a requirement.
    """
    without_links = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", _with_ascii_signs(line.text))
    item = _LIST_ITEM.fullmatch(re.sub(r"[`'\"]|\*\*", "", without_links))
    if not item or not (item["bullet"] or line.is_code):
        return None
    name = pip_name(item["name"].rstrip(".-_"))
    if name in ("python", "torch", "cuda"):
        return None

    version, where = item["version"] or "", line.text.where
    dependency = Dependency(name, where, _specifier(Text.at(version, where)))
    has_operator = version.startswith(("<", ">", "=", "~"))
    is_requirement = (has_operator or line.is_code) and not item["remark"]
    if is_requirement and is_on_index(name):
        return about_package(Mentioned(dependency))
    if dependency.specifier or is_on_index(name):
        return about_package(OnceInstalled(dependency))
    return None


def _specifier(written: Text) -> str:
    """Turn a version in a sentence into a specifier. There, 1.2 means any 1.2.x."""
    version = written.strip("():v ").replace(" ", "").removesuffix(".")
    if re.fullmatch(r"\d+\.\d+", version):
        version += ".*"
    try:
        return values.specifier(Text.at(version, written.where))
    except InputError:
        return ""
