"""Find a repository's notes, and tell their install instructions from their asides."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote

from envbuild.core.document import Text
from envbuild.init.repository import Repository

_NOTES = (
    r"(docs?/(en/)?)?(readme|install|installation|setup|get(ting)?[_-]started)([._-]\w+)?"
    r"(\.(md|rst|txt))?"
)
_MOST_DOCUMENTS = 60
_LINK = re.compile(r"""\]\(\s*<?([^)\s>]+)|href=["']([^"']+)|<([^>\s]+)>`_|^\[[^]]+\]: *(\S+)""")
_INSTALLING = re.compile(
    r"(?i)install|set ?-?up|requirement|environment|depend|prerequisite|\benv\b|安装|环境|依赖"
)
_BESIDE = re.compile(
    r"(?i)\bdata|optional|visuali[sz]|windows|mac ?os|rocm|\bamd\b|troubleshoot|faq|change ?log"
    r"|\bnews\b|updates?\b|model zoo|contribut|数据|可选"
)
_OPTIONAL = re.compile(r"(?i)\boptional")

# "other" is a section that says nothing of itself.
Section = Literal["install", "aside", "other"]


@dataclass(frozen=True)
class Line:
    text: Text
    section: Section
    is_code: bool


def links(repository: Repository, name: str) -> Iterator[str]:
    """The repository's own files that a document links to, also by their address on the web."""
    for line in repository.lines(name):
        for groups in _LINK.findall(line[:5000]):
            target = unquote("".join(groups)).partition("#")[0]
            if online := re.fullmatch(r"https?://[^/]+/[^/]+/([^/]+)/blob/[^/]+/(.+)", target):
                target = f"/{online[2]}" if repository.is_called(online[1]) else ""
            path = target[1:] if target.startswith("/") else repository.beside(name, target)
            if path in repository.files:
                yield path


def documents(repository: Repository) -> list[str]:
    """The README and its kin, then what they link to. Another project's README is its own."""
    found = sorted(repository.matching(_NOTES), key=len)
    found = [name for name in found if not name.endswith((".sh", ".py", ".cfg"))]
    for name in found:  # which grows meanwhile
        for target in links(repository, name):
            is_others = repository.vendored_in(target) or repository.project_above(target)
            is_new = target.lower().endswith((".md", ".rst")) and target not in found
            if is_new and not is_others and len(found) < _MOST_DOCUMENTS:
                found.append(target)
    return found


def is_about_installing(name: str) -> bool:
    """By its name, and unlike the page of one data set or one model."""
    return bool(re.fullmatch(_NOTES, name, re.IGNORECASE) or _INSTALLING.search(name))


def _heading(line: str, following: str) -> tuple[int, str] | None:
    if marked := re.match(r"(#{1,6}) *(\S.*)|<h([1-6])[^>]*>(.*)", line):
        return len(marked[1] or "") or int(marked[3]), marked[2] or marked[4]
    if line and (rule := re.fullmatch(r"([=~^-])\1{3,}", following)):
        return "=-~^".index(rule[1]) + 1, line
    return None


def _section(name: str, headings: dict[int, str], title: str) -> Section:
    """The title names the project, whatever its words are."""
    below = [re.sub(r"\]\(.*?\)", "", one) for one in headings.values() if one is not title]
    if below and _INSTALLING.search(below[-1]) and re.search(r"(?i) and |&", below[-1]):
        return "install"
    if any(map(_BESIDE.search, below)):
        return "aside"
    if any(map(_INSTALLING.search, [name, *below])):
        return "install"
    return "aside" if _BESIDE.search(name) else "other"


def lines_of(repository: Repository, name: str) -> Iterator[Line]:
    """The word "optional" sets aside the code that it heads, or the rest of a comment's block."""
    lines, written = list(repository.lines(name, fences=True)), repository.read(name).split("\n")
    headings: dict[int, str] = {}
    title, section = "", _section(name, {}, "")
    in_code = by_prose = by_comment = False
    for previous, line, following in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        is_indented = written[min(line.where.line or 1, len(written)) - 1][:4] in ("    ", "\t")
        if fence := re.match(r"(?:[-*>] *|\d+\. *)?(```|~~~)(?!.*\1) *(\w?)", line):
            # One that names a language opens a block, even if the last was never closed.
            by_prose, by_comment = by_prose and not in_code, False
            in_code = bool(fence[2]) or not in_code
            continue
        if in_code or (is_indented and line.startswith("#")):
            if not line or line.startswith("#"):
                goes_on = by_comment and line.startswith("#") and previous.startswith("#")
                by_comment = goes_on or bool(_OPTIONAL.search(line))
        elif heading := _heading(line, following):
            level, text = heading
            is_title = level == 1 and not headings and not _INSTALLING.search(text[:20])
            title = text if is_title else title
            headings = {k: one for k, one in headings.items() if k < level} | {level: text}
            section, by_prose, by_comment = _section(name, headings, title), False, False
        elif _OPTIONAL.search(line[:20]) and not re.match(r"[-*] ", line):
            by_prose = True
        is_aside = by_prose or by_comment or _OPTIONAL.search(line)
        yield Line(line, "aside" if is_aside else section, in_code or is_indented)


def lines_of_script(repository: Repository, name: str) -> Iterator[Line]:
    """Less the branches for other systems, which are told by their indentation."""
    written, skipped_below = repository.read(name).split("\n"), None
    for line in filter(None, repository.lines(name)):
        raw = written[(line.where.line or 1) - 1]
        depth = len(raw) - len(raw.lstrip())
        if skipped_below is not None and depth > skipped_below:
            continue
        branch = re.match(r"(?:el)?if (?!.*!=).*|\S+\)$", line)
        is_foreign = branch and re.search(r"(?i)\b(hip|rocm|darwin|msys|mingw|xpu)\b", branch[0])
        skipped_below = depth if is_foreign else None
        yield Line(line, "install", is_code=True)
