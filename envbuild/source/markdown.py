"""Find the headings, code blocks and links of a README or another document."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

_HTML_HEADING = re.compile(r"\s*<h([1-6])[^>]*>(.*)")
# The summary of a <details> block heads it, below any real heading, and its end has no title.
_FOLD = re.compile(r"<summary[^<>]*>(.*)|</details>")
_FOLD_LEVEL = 7
_HTML_LINK = re.compile(r"""href=["']([^"']+)""")
# In reStructuredText, by the level of the heading that they usually underline.
_UNDERLINES = "=-~^"
_UNDERLINE = re.compile(r"([=~^-])\1{3,}")
_RST_LINK = re.compile(r"<([^<>\s]+)>`_")


class Heading(NamedTuple):
    """A heading of a document. The top level is 1."""

    level: int
    text: str


@dataclass
class Outline:
    """The structure of a document. Lines count from 1."""

    headings: dict[int, Heading] = field(default_factory=dict)
    # The lines inside fenced code blocks, and those of the fences themselves.
    code_lines: set[int] = field(default_factory=set)
    opening_fences: set[int] = field(default_factory=set)
    closing_fences: set[int] = field(default_factory=set)
    # The targets of its links, in order. They may be percent-encoded.
    links: list[str] = field(default_factory=list)


def split_comments(text: str) -> tuple[str, str]:
    """Return a document without its HTML comments, with each line in its place, and those."""
    shown, comments = [], []
    position = 0
    while (start := text.find("<!--", position)) >= 0 and (end := text.find("-->", start)) >= 0:
        comments.append(text[start:end])
        shown += [text[position:start], "\n" * comments[-1].count("\n")]
        position = end + len("-->")
    return "".join([*shown, text[position:]]), "\n".join(comments)


def outline_of(name: str, text: str) -> Outline:
    """Read a document as reStructuredText if its name says so, and otherwise as Markdown."""
    return _read_rst(text) if name.lower().endswith(".rst") else _read_markdown(text)


def _read_markdown(text: str) -> Outline:
    """Read a document by the rules of CommonMark, and also take HTML headings and links."""
    # An HTML block would swallow a fence that follows <details> without an empty line.
    tokens = MarkdownIt("commonmark").disable("html_block").parse(f"{text}\n")
    outline = Outline()
    for index, token in enumerate(tokens):
        if token.map is None:
            continue
        first, last = token.map[0] + 1, token.map[1]
        if token.type == "fence":
            after_code = first + 1 + token.content.count("\n")
            outline.opening_fences.add(first)
            outline.code_lines.update(range(first + 1, after_code))
            if after_code == last:
                outline.closing_fences.add(last)
        elif token.type == "heading_open":
            # An underlined heading takes in the whole paragraph above it; its last line is meant.
            lines = tokens[index + 1].content.split("\n")
            outline.headings[first + len(lines) - 1] = Heading(int(token.tag[1]), lines[-1])
        elif token.type == "inline":
            outline.links += _links_in(token)
        elif token.type == "code_block":  # indented HTML looks like code
            outline.links += _HTML_LINK.findall(token.content)

    for number, line in enumerate(text.split("\n"), 1):
        heading = _HTML_HEADING.match(line)
        if number in outline.code_lines:
            continue
        if heading:
            outline.headings[number] = Heading(int(heading[1]), heading[2])
        elif fold := _FOLD.search(line):
            outline.headings.setdefault(number, Heading(_FOLD_LEVEL, fold[1] or ""))
    return outline


def _links_in(inline: Token) -> list[str]:
    targets = []
    for child in inline.children or ():
        if child.type == "link_open":
            targets.append(str(child.attrs["href"]))
        elif child.type == "html_inline":
            targets += _HTML_LINK.findall(child.content)
    return targets


def _read_rst(text: str) -> Outline:
    """Find underlined headings and inline links. Code is only indented, so there are no fences."""
    outline = Outline(links=_RST_LINK.findall(text))
    lines = [line.strip() for line in text.split("\n")]
    for number, (line, following) in enumerate(pairwise(lines), 1):
        if line and _UNDERLINE.fullmatch(following):
            outline.headings[number] = Heading(_UNDERLINES.index(following[0]) + 1, line)
    return outline
