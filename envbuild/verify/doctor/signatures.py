"""The known errors: rows of YAML in `data/`, in the catalog's entries, and the user's own."""

import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from envbuild.core.document import read_document
from envbuild.core.report import Finding
from envbuild.core.secrets import redact
from envbuild.core.tables import Row, own_files, parse_row
from envbuild.knowledge.catalog.search import entry_files
from envbuild.verify.doctor.lookups import LOOKUPS
from envbuild.verify.doctor.phrases import FIELD, Hit, Phrase, searchable, squeezed

_SHIPPED = Path(__file__).with_name("data")
_LONGEST_SHOWN = 300

Texts = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class Signature(Row):
    section = "signatures"
    code: str = Field(pattern=r"^[\w-]+$")
    says: Texts = Field(min_length=1)
    where: dict[str, re.Pattern[str]] = Field(default_factory=dict)
    with_: Texts = Field((), alias="with")
    unless: Texts = ()
    explains: Texts = ()
    severity: Literal["error", "warning"] = "error"
    fallback: bool = False
    lookup: str | None = None
    cause: str
    fix: str

    @cached_property
    def phrases(self) -> tuple[Phrase, ...]:
        return tuple(map(Phrase, self.says))

    @model_validator(mode="after")
    def _every_word_is_caught(self) -> Self:
        if unused := set(self.where).difference(*(phrase.fields for phrase in self.phrases)):
            raise ValueError(f"`where` names {min(unused)}, but no phrase has it")
        if self.lookup is not None and self.lookup not in LOOKUPS:
            raise ValueError(f"`lookup` must be one of {', '.join(LOOKUPS)}")
        for text, phrase in zip(self.says, self.phrases, strict=True):
            shapes = (self.where[name] for name in phrase.fields if name in self.where)
            caught = set(phrase.fields).union(*(shape.groupindex for shape in shapes))
            if self.lookup:
                _, takes, gives = LOOKUPS[self.lookup]
                if caught.isdisjoint(takes):
                    raise ValueError(f"the lookup needs {{{takes[0]}}}, which {text!r} lacks")
                caught.update(gives)
            if missing := set(FIELD.findall(self.cause + self.fix)) - caught:
                raise ValueError(f"{{{min(missing)}}} is used, but {text!r} does not have it")
        return self

    def hits(self, phrase: Phrase, text: str) -> Iterator[Hit]:
        return phrase.hits(text, self.where, LOOKUPS[self.lookup].find if self.lookup else None)

    def fits_context(self, squeezed_log: str) -> bool:
        def present(texts: tuple[str, ...]) -> bool:
            return any(squeezed(searchable([text])) in squeezed_log for text in texts)

        return (not self.with_ or present(self.with_)) and not present(self.unless)

    def finding(self, words: Mapping[str, str], file: str | None, line: int | None) -> Finding:
        def word(field: re.Match[str]) -> str:
            text = redact(words[field[1]])
            return text[:_LONGEST_SHOWN] + "..." * (len(text) > _LONGEST_SHOWN)

        cause, fix = FIELD.sub(word, self.cause), FIELD.sub(word, self.fix)
        return Finding(
            code=self.code, severity=self.severity, cause=cause, fix=fix, file=file, line=line
        )


class _File(Row):
    section = "signatures.yaml"
    format: Literal["1"]
    signatures: tuple[Any, ...]


def load_signatures() -> tuple[Signature, ...]:
    """The user's rows come first, so they win a message that a shipped row also fits."""
    files = own_files("ENVBUILD_SIGNATURES", _File.section)
    return (*(row for path in files for row in _read(path)), *_shipped())


@cache
def _shipped() -> tuple[Signature, ...]:
    """A library's own rows are special cases, so they precede the general ones."""
    files = [*entry_files(_File.section), *sorted(_SHIPPED.glob("*.yaml"))]
    return tuple(row for path in files for row in _read(path))


def _read(path: Path) -> list[Signature]:
    file = parse_row(_File, read_document(path)[0])
    return [parse_row(Signature, node) for node in file.signatures]
