"""Failures that users see. They become text and an exit code in one place, `cli.app`."""

from dataclasses import dataclass

from envbuild.core.secrets import redact


@dataclass(frozen=True)
class Location:
    """A place in a user's file. Lines count from 1."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class EnvbuildError(Exception):
    """A check or a build failed."""

    exit_code = 1

    def __init__(self, cause: str, fix: str = "", where: Location | None = None) -> None:
        self.cause = redact(cause)
        self.fix = redact(fix)
        self.where = where
        super().__init__(self.cause, self.fix, where)

    def __str__(self) -> str:
        text = f"{self.where}: {self.cause}" if self.where else self.cause
        return f"{text}\n{self.fix}" if self.fix else text


class InputError(EnvbuildError):
    """A file or an argument from the user cannot be understood."""

    exit_code = 2
