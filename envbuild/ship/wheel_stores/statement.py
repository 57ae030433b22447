"""The signed statement that one build key gives one wheel."""

import json
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, StringConstraints, ValidationError

from envbuild.core.errors import EnvbuildError
from envbuild.core.files import sha256_of
from envbuild.core.report import Record
from envbuild.lock.model import Sha256
from envbuild.store.signatures import SigningKey, sign, signer_of

STATEMENT = "statement.json"
SIGNATURE = f"{STATEMENT}.sig"
# Both are read into memory before anything about them is known, so their size has a limit.
LARGEST_DOCUMENT = 64 << 10


class WrongStatement(EnvbuildError):
    """A statement is well signed, but does not describe the wheel that was asked for."""


class WheelStatement(Record):
    """This says that the build whose inputs hash to `key` gives this file."""

    format: Literal[1] = 1
    key: Sha256
    file: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.+!-]*\.whl$")]
    size: Annotated[int, Field(ge=0)]
    sha256: Sha256

    @classmethod
    def of(cls, key: str, wheel: Path) -> "WheelStatement":
        return cls(key=key, file=wheel.name, size=wheel.stat().st_size, sha256=sha256_of(wheel))

    def describes(self, wheel: Path) -> bool:
        """Return whether a file is there, and has the stated bytes."""
        return wheel.is_file() and sha256_of(wheel) == self.sha256


class Signed(NamedTuple):
    """A statement's text and its signature, as a store holds them."""

    text: bytes
    signature: bytes


def sign_statement(statement: WheelStatement, key: SigningKey) -> Signed:
    text = json.dumps(statement.model_dump(), indent=1).encode() + b"\n"
    return Signed(text, sign(text, key, "envbuild-wheel"))


def read_statement(signed: Signed, key: str, signers: Path) -> tuple[WheelStatement, str]:
    """Return the statement for this build key, and its signer. Nothing unsigned is parsed."""
    signer = signer_of(signed.text, signed.signature, signers, "envbuild-wheel")
    try:
        statement = WheelStatement.model_validate_json(signed.text)
    except ValidationError:
        raise WrongStatement("its statement has a format that this envbuild cannot read") from None
    # Otherwise any signed wheel could be copied into the place of any other.
    if statement.key != key:
        raise WrongStatement("its statement is that of another build")
    return statement, signer
