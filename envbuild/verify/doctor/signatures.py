"""Read the known errors: rows of YAML in `data/`, in the catalog's entries, and the user's own."""

import re
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from envbuild.core.document import read_document
from envbuild.core.report import Finding
from envbuild.core.secrets import redact_log
from envbuild.core.tables import Row, own_files, parse_row
from envbuild.knowledge.catalog.search import entry_files
from envbuild.verify.doctor.error_families import TRANSLATION, ErrorSearch, searches_for
from envbuild.verify.doctor.lookups import LOOKUPS
from envbuild.verify.doctor.phrases import FIELD, Hit, Phrase, searchable, squeezed

_SHIPPED = Path(__file__).with_name("data")
_LONGEST_SHOWN = 300

# A list of strings, or a single one.
Texts = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class Signature(Row):
    """This row says how to recognise one error in a log, what causes it and how to fix it."""

    section = "signatures"
    code: str = Field(pattern=r"^[\w-]+$")
    # Phrases, any one of which shows the error.
    says: Texts = ()
    # Names of errors in `families/`, such as EROFS. Any way of printing one shows the error too.
    errors: Texts = ()
    # The pattern that each `{word}` must match. Its named groups become words too.
    where: dict[str, re.Pattern[str]] = Field(default_factory=dict)
    # The log must also hold one of `with`, and none of `unless`.
    with_: Texts = Field((), alias="with")
    unless: Texts = ()
    # The codes of errors that follow from this one.
    explains: Texts = ()
    severity: Literal["error", "warning"] = "error"
    # Whether it counts only if no other error is known.
    fallback: bool = False
    # A key of LOOKUPS.
    lookup: str | None = None
    cause: str
    # For a broad rule: the likely reason, which the message does not prove. It follows "Perhaps".
    perhaps: str = ""
    fix: str

    @cached_property
    def phrases(self) -> tuple[Phrase, ...]:
        """Return the parsed phrases of `says`."""
        return tuple(map(Phrase, self.says))

    @cached_property
    def _error_searches(self) -> list[ErrorSearch]:
        return searches_for(self.errors)

    @model_validator(mode="after")
    def _check_words(self) -> Self:
        """Refuse a row whose `where`, lookup, cause or fix uses a word that a phrase lacks."""
        if not self.says and not self._error_searches:
            raise ValueError("a signature needs `says` or `errors`")
        used = set(FIELD.findall(self.cause + self.perhaps + self.fix))
        if self._error_searches and used - {"error"}:
            raise ValueError(
                f"{{{min(used - {'error'})}}} is used, but `errors` gives only {{error}}"
            )
        unused = set(self.where)
        for phrase in self.phrases:
            unused -= set(phrase.fields)
        if unused:
            raise ValueError(f"`where` names {min(unused)}, but no phrase has it")
        if self.lookup is not None and self.lookup not in LOOKUPS:
            raise ValueError(f"`lookup` must be one of {', '.join(LOOKUPS)}")
        for text, phrase in zip(self.says, self.phrases, strict=True):
            caught = set(phrase.fields)
            for field in self.where.keys() & phrase.fields:
                caught.update(self.where[field].groupindex)
            if self.lookup:
                lookup = LOOKUPS[self.lookup]
                if caught.isdisjoint(lookup.takes):
                    raise ValueError(
                        f"the lookup needs {{{lookup.takes[0]}}}, which {text!r} lacks"
                    )
                caught.update(lookup.gives)
            missing = used - caught
            if missing:
                raise ValueError(f"{{{min(missing)}}} is used, but {text!r} does not have it")
        return self

    def may_be_in(self, text_outline: bytes) -> bool:
        """Return whether the text with this outline is worth searching."""
        phrases = [*self.phrases, *(search.phrase for search in self._error_searches)]
        return any(phrase.may_be_in(text_outline) for phrase in phrases)

    def hits(self, text: str, text_outline: bytes) -> list[Hit]:
        """Return the occurrences of all its phrases in a searchable text, in their order."""
        look_up = LOOKUPS[self.lookup].find if self.lookup else None
        hits: list[Hit] = []
        for phrase in self.phrases:
            if phrase.may_be_in(text_outline):
                hits += phrase.hits(text, self.where, look_up)
        for search in self._error_searches:
            if search.phrase.may_be_in(text_outline):
                hits += search.hits(text)
        return sorted(hits, key=lambda hit: hit.start)

    def fits_context(self, squeezed_log: str) -> bool:
        """Return whether the log meets `with` and `unless`."""
        if self.with_ and not _holds_any(squeezed_log, self.with_):
            return False
        return not _holds_any(squeezed_log, self.unless)

    def finding(self, words: Mapping[str, str], file: str | None, line: int | None) -> Finding:
        """Return its cause and fix, filled in with the words that were caught."""
        sentences = [words.get(TRANSLATION, "")] if self.errors else []
        sentences.append(_fill_in(self.cause, words))
        if self.perhaps:
            sentences.append(f"Perhaps {_fill_in(self.perhaps, words)}")
        return Finding(
            code=self.code,
            severity=self.severity,
            cause=" ".join(filter(None, sentences)),
            fix=_fill_in(self.fix, words),
            file=file,
            line=line,
        )


def _holds_any(squeezed_log: str, texts: tuple[str, ...]) -> bool:
    return any(squeezed(searchable([text])) in squeezed_log for text in texts)


def _fill_in(template: str, words: Mapping[str, str]) -> str:
    """Replace each `{word}`. It comes from the log, so it may be a secret, or be very long."""

    def replacement(field: re.Match[str]) -> str:
        word = redact_log(words[field[1]])
        return word if len(word) <= _LONGEST_SHOWN else word[:_LONGEST_SHOWN] + "..."

    return FIELD.sub(replacement, template)


class _SignatureFile(Row):
    """This is a file of signatures, whose rows are checked one by one."""

    section = "signatures.yaml"
    format: Literal["1"]
    signatures: tuple[Any, ...]


def load_signatures() -> tuple[Signature, ...]:
    """Return all signatures. The user's come first, so they win a message that others also fit."""
    return _read(own_files("ENVBUILD_SIGNATURES", _SignatureFile.section)) + _shipped_signatures()


@cache
def _shipped_signatures() -> tuple[Signature, ...]:
    """Return the libraries' own rows, which are special cases, and then the general ones."""
    return _read([*entry_files(_SignatureFile.section), *sorted(_SHIPPED.glob("*.yaml"))])


def _read(files: list[Path]) -> tuple[Signature, ...]:
    signatures = []
    for path in files:
        document, _ = read_document(path)
        for node in parse_row(_SignatureFile, document).signatures:
            signatures.append(parse_row(Signature, node))
    return tuple(signatures)
