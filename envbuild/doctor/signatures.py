"""The known errors: rows of YAML in `data/`, and the user's own in ENVBUILD_SIGNATURES."""

import os
import re
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

import yaml
from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from envbuild.core.errors import InputError, Location
from envbuild.core.report import Finding, Record
from envbuild.core.secrets import redact
from envbuild.doctor.phrases import FIELD, Phrase, searchable, squeezed

_SHIPPED = Path(__file__).with_name("data")
_LARGEST_FILE = 1_000_000
_LONGEST_SHOWN = 300
_FIX = "docs/doctor.md describes a file of signatures."

Texts = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class Signature(Record):
    model_config = ConfigDict(extra="forbid")

    code: str = Field(pattern=r"^[\w-]+$")
    says: Texts = Field(min_length=1)
    where: dict[str, re.Pattern[str]] = Field(default_factory=dict)
    with_: Texts = Field((), alias="with")
    unless: Texts = ()
    explains: Texts = ()
    severity: Literal["error", "warning"] = "error"
    fallback: bool = False
    cause: str
    fix: str

    @cached_property
    def phrases(self) -> tuple[Phrase, ...]:
        return tuple(map(Phrase, self.says))

    @model_validator(mode="after")
    def _every_word_is_caught(self) -> Self:
        if unused := set(self.where).difference(*(phrase.fields for phrase in self.phrases)):
            raise ValueError(f"`where` names {min(unused)}, but no phrase has it")
        for text, phrase in zip(self.says, self.phrases, strict=True):
            shapes = (self.where[name] for name in phrase.fields if name in self.where)
            caught = set(phrase.fields).union(*(shape.groupindex for shape in shapes))
            if missing := set(FIELD.findall(self.cause + self.fix)) - caught:
                raise ValueError(f"{{{min(missing)}}} is used, but {text!r} does not have it")
        return self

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


class _File(Record):
    model_config = ConfigDict(extra="forbid")

    format: Literal["1"]
    signatures: list[Signature]


def load_signatures() -> tuple[Signature, ...]:
    """The user's rows come first, so they win a message that a shipped row also fits."""
    own = filter(None, os.environ.get("ENVBUILD_SIGNATURES", "").split(os.pathsep))
    return (*(row for name in own for row in _read(Path(name).expanduser())), *_shipped())


@cache
def _shipped() -> tuple[Signature, ...]:
    return tuple(row for path in sorted(_SHIPPED.glob("*.yaml")) for row in _read(path))


def _read(path: Path) -> list[Signature]:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
        if len(data) > _LARGEST_FILE:
            raise InputError("it is larger than the limit of 1 MB", _FIX, Location(str(path)))
        return _File.model_validate(yaml.load(data, yaml.BaseLoader) or {}).signatures
    except OSError as error:
        raise InputError(str(error.strerror), _FIX, Location(str(path))) from None
    except RecursionError:
        raise InputError("it is nested too deeply", _FIX, Location(str(path))) from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = Location(str(path), mark.line + 1 if mark else None)
        raise InputError(getattr(error, "problem", "it is not YAML"), _FIX, where) from None
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        keys = [key for key in first["loc"] if isinstance(key, str)]
        where = Location(str(path), _line(data, first["loc"]))
        raise InputError(": ".join([*keys[-1:], first["msg"]]), _FIX, where) from None


def _line(data: bytes, keys: tuple[int | str, ...]) -> int | None:
    node = yaml.compose(data, yaml.BaseLoader)
    for key in keys:
        if isinstance(node, yaml.MappingNode):
            node = next((value for name, value in node.value if name.value == key), node)
        elif isinstance(node, yaml.SequenceNode) and isinstance(key, int):
            node = node.value[key]
    return node.start_mark.line + 1 if node else None
