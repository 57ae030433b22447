"""Find a repository's README and other documents, and tell which lines are about installing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from urllib.parse import unquote

from envbuild.core.document import Text
from envbuild.init.repository import Repository
from envbuild.source.markdown import Heading, Outline, outline_of, split_comments
from envbuild.source.packaging.requirements_file import logical_lines, name_beside
from envbuild.source.shell import commands_in

_MAIN_DOCUMENTS = (
    r"(docs?/(en/)?)?(readme|install|installation|setup|get(ting)?[_-]started)([._-]\w+)?"
    r"(\.(md|rst|txt))?"
)
_MOST_DOCUMENTS = 60
_FILE_ON_THE_WEB = re.compile(r"https?://[^/]+/[^/]+/([^/]+)/blob/[^/]+/(.+)")
_ABOUT_INSTALLING = re.compile(
    r"(?i)install|set ?-?up|requirement|environment|depend|prerequisite|\benv\b|安装|环境|依赖"
)
# A data loader is code that every run needs, unlike a data set.
_ABOUT_SIDE_TOPIC = re.compile(
    r"(?i)\bdata(?![ _-]?load)|optional|visuali[sz]|windows|mac ?os|rocm|\bamd\b|troubleshoot|faq"
    r"|change ?log|\bnews\b|updates?\b|model zoo|contribut|deprecated|legacy|数据|可选"
)
_BREAK_BEFORE_NEW_LINE = re.compile(
    r"\\[^\S\n]*(?=\n[^\S\n]*(?:[`\[*\\]|(?:cd|bash|sh|conda|pip3?|python3?|git) ))"
)
_OPTIONAL = re.compile(r"(?i)\boptional")


class Topic(Enum):
    """What a part of a document is about."""

    INSTALLING = auto()
    # A data set, a tool, another system, or anything that is marked as optional.
    SIDE = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class DocumentLine:
    """A line of a document, with what its place says about it."""

    text: Text
    topic: Topic
    is_code: bool


@dataclass(frozen=True)
class ProjectDocument:
    """A README, or a page that one links to."""

    name: str
    lines: tuple[DocumentLine, ...]
    # The repository's own files that it links to.
    links: tuple[str, ...]
    # The text of its HTML comments, which a reader never sees.
    commented_out: str

    @property
    def has_install_section(self) -> bool:
        """Return whether a part that is about installing holds an install command."""
        for line in self.lines:
            if line.topic is Topic.INSTALLING:
                for command in commands_in(line.text):
                    if " install " in f"{command.text} ":
                        return True
        return False


@lru_cache(maxsize=1)  # several readers ask
def documents_of(repository: Repository) -> list[ProjectDocument]:
    """Read the README and the install guides, and then the pages that they link to.

    If one of the former says how to install, the pages of single data sets or models do not.
    """
    names = sorted(repository.matching(_MAIN_DOCUMENTS), key=len)
    names = [name for name in names if not name.endswith((".sh", ".py", ".cfg"))]
    documents = []
    for name in names:  # the list grows as links are found
        documents.append(_read(repository, name))
        for target in documents[-1].links:
            is_new = target not in names and len(names) < _MOST_DOCUMENTS
            if is_new and _is_own_page(repository, target):
                names.append(target)

    general = [document for document in documents if _is_general(document.name)]
    if not any(document.has_install_section for document in general):
        return documents
    return [page if _is_general(page.name) else _as_side_topic(page) for page in documents]


def _is_own_page(repository: Repository, name: str) -> bool:
    """Return whether a file is a document of this project, and not of one that it carries."""
    if not name.lower().endswith((".md", ".rst")):
        return False
    return not (repository.checkout.vendored_in(name) or repository.is_in_subproject(name))


def _is_general(name: str) -> bool:
    """Return whether a document's name says that it is about the whole project or installing."""
    return bool(
        re.fullmatch(_MAIN_DOCUMENTS, name, re.IGNORECASE) or _ABOUT_INSTALLING.search(name)
    )


def _as_side_topic(document: ProjectDocument) -> ProjectDocument:
    lines = tuple(replace(line, topic=Topic.SIDE) for line in document.lines)
    return replace(document, lines=lines)


def _read(repository: Repository, name: str) -> ProjectDocument:
    text, comments = split_comments(repository.read(name))
    outline = outline_of(name, text)
    lines = tuple(_lines_with_topics(text, name, outline))
    return ProjectDocument(name, lines, tuple(_linked_files(repository, name, outline)), comments)


def _linked_files(repository: Repository, name: str, outline: Outline) -> Iterator[str]:
    """Yield the files that a document links to, by a path or by their address on the web."""
    for link in outline.links:
        target = unquote(link).partition("#")[0]
        on_the_web = _FILE_ON_THE_WEB.fullmatch(target)
        if on_the_web and repository.is_called(on_the_web[1]):
            path = on_the_web[2]
        elif target.startswith("/"):
            path = target[1:]
        else:
            path = name_beside(name, target)
        if path in repository.files:
            yield path


class _OpenHeadings:
    """The headings above the current line of a document, by their level."""

    def __init__(self, document_name: str) -> None:
        self._name = document_name
        self._by_level: dict[int, str] = {}
        self._is_at_top = True
        self.topic = self._find_topic()

    def enter(self, heading: Heading) -> None:
        """Move into a new section. The title names the project, so its words do not count."""
        level, text = heading
        is_title = self._is_at_top and level == 1 and not _ABOUT_INSTALLING.search(text[:20])
        self._is_at_top = False
        self._by_level = {outer: self._by_level[outer] for outer in self._by_level if outer < level}
        if text and not is_title:
            self._by_level[level] = re.sub(r"\]\(.*?\)", "", text)  # without its links' targets
        self.topic = self._find_topic()

    def _find_topic(self) -> Topic:
        headings = list(self._by_level.values())
        innermost = headings[-1] if headings else ""
        # "Installation and data" is about installing, though it names a side topic too.
        if _ABOUT_INSTALLING.search(innermost) and re.search(r"(?i) and |&", innermost):
            return Topic.INSTALLING
        if any(_ABOUT_SIDE_TOPIC.search(heading) for heading in headings):
            return Topic.SIDE
        if any(_ABOUT_INSTALLING.search(text) for text in [self._name, *headings]):
            return Topic.INSTALLING
        return Topic.SIDE if _ABOUT_SIDE_TOPIC.search(self._name) else Topic.UNKNOWN


def _joined_lines(text: str, name: str) -> Iterator[Text]:
    """Join the lines that end in a backslash, except where it is Markdown's line break.

    It is a line break if the next line starts with markup or with a new command.
    """
    return logical_lines(_BREAK_BEFORE_NEW_LINE.sub("", text), name)


def _lines_with_topics(text: str, name: str, outline: Outline) -> Iterator[DocumentLine]:
    """Yield each line with the topic of its section, or as a side topic if it is optional.

    A sentence that opens with "optional" holds to the end of the next code block. A comment with
    that word holds to the next empty line or the next comment.
    """
    unstripped = text.split("\n")
    headings = _OpenHeadings(name)
    after_optional_sentence = after_optional_comment = False
    previous = ""
    for line in _joined_lines(text, name):
        number = line.where.line or 1
        is_indented = unstripped[min(number, len(unstripped)) - 1][:4] in ("    ", "\t")
        is_fenced = number in outline.code_lines
        is_comment = line.startswith("#")
        continues_comment = is_comment and previous.startswith("#")
        previous = line

        if number in outline.opening_fences or number in outline.closing_fences:
            after_optional_comment = False
            if number in outline.closing_fences:
                after_optional_sentence = False
            continue
        if is_fenced or (is_indented and is_comment):
            if (is_comment or not line) and not (after_optional_comment and continues_comment):
                after_optional_comment = bool(_OPTIONAL.search(line))
        elif number in outline.headings:
            headings.enter(outline.headings[number])
            after_optional_sentence = after_optional_comment = False
        elif _OPTIONAL.search(line[:20]) and not re.match(r"[-*] ", line):
            after_optional_sentence = True

        is_optional = after_optional_sentence or after_optional_comment or _OPTIONAL.search(line)
        topic = Topic.SIDE if is_optional else headings.topic
        yield DocumentLine(line, topic, is_code=is_fenced or is_indented)
