"""The porting rules: the shipped rows, and those that a project adds."""

import re
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from envbuild.core.document import read_document
from envbuild.core.errors import InputError
from envbuild.core.report import Finding, Severity
from envbuild.core.tables import Row, parse_row
from envbuild.core.text import read
from envbuild.port.cpp.steps import STEPS

PROJECT_RULES = "envbuild-port.yaml"
_SIGNATURE = re.compile(r"(\w+)\(((?:\w+, *)*(?:\w+(?:\.\.\.)?)?)\)")


def _expression(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return text


def _helper_text(name: str, info: ValidationInfo) -> str:
    """A rule names a file beside the rules, and holds its code."""
    assert isinstance(info.context, Path)
    path = info.context / name
    if not (path.is_file() and path.resolve().is_relative_to(info.context.resolve())):
        raise ValueError(f"there is no file {name} in this folder")
    return "\n".join(read(path).text.splitlines())


Expression = Annotated[str, AfterValidator(_expression)]
Release = Annotated[str, AfterValidator(lambda text: str(Version(text)))]


class Rule(Row):
    """A rule holds from the torch release `since`. With a `cause`, each match is a finding."""

    since: Release = "0"
    code: str = "port-by-hand"
    severity: Severity = "error"
    cause: str = ""
    fix: str = ""

    def finding(self, matched: str) -> Finding:
        cause = self.cause.replace("$0", matched)
        return Finding(code=self.code, severity=self.severity, cause=cause, fix=self.fix)


class CppRule(Rule):
    section = "cpp"
    header: Expression | None = None
    call: str | None = None
    pattern: Expression | None = None
    to: str | None = None
    step: str | None = None
    within: Expression | None = None
    needs: tuple[str, ...] = ()
    helper: Annotated[str, AfterValidator(_helper_text)] = ""
    unless: Expression | None = None
    unless_included: Expression | None = None
    # Texts separated by |. The pattern is tried only on a file that contains one of them.
    clue: str = ""
    # Whether the replacement is C as well as C++.
    also_c: bool = False
    # Whether the replacement is a macro that expands to a bare `if`, as TORCH_CHECK does.
    is_bare_if: bool = False

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if sum(bool(each) for each in (self.header, self.call, self.pattern)) != 1:
            raise ValueError("a rule takes exactly one of header, call and pattern")
        if not (self.rewrites or self.cause):
            raise ValueError("a rule needs `to` or `cause`")
        if self.step and self.step not in STEPS:
            raise ValueError(f"there is no step {self.step!r}")
        if (
            self.step
            and not (groups := STEPS[self.step].groups) <= self.expression.groupindex.keys()
        ):
            raise ValueError(f"this step needs the named groups {', '.join(sorted(groups))}")
        if self.call:
            if self.to is None or not _SIGNATURE.fullmatch(self.call):
                raise ValueError("a call is written as name(a, b) and needs `to`")
            names = iter(name.rstrip(".") for name in self.parameters)
            if not all(used in names for used in re.findall(r"\$(\w+)", self.to)):
                raise ValueError("`to` may use each of the call's arguments once, in their order")
        elif self.pattern and self.to:
            try:
                self.expression.sub(self.to, "")
            except (re.error, IndexError) as error:
                raise ValueError(f"`to` does not fit the pattern: {error}") from None
        return self

    @property
    def rewrites(self) -> bool:
        return self.to is not None or self.step is not None

    @cached_property
    def clues(self) -> list[str]:
        """The clue, else the name that a call or a plain pattern starts with."""
        if self.clue or self.call:
            return (self.clue or (self.call or "").partition("(")[0]).split("|")
        plain = re.fullmatch(r"\\b([\w:]+)\\b", self.pattern or "")
        return [plain[1] if plain else ""]

    @cached_property
    def parameters(self) -> list[str]:
        return re.findall(r"[\w.]+", self.call or "")[1:]

    @cached_property
    def expression(self) -> re.Pattern[str]:
        if self.call:
            name = self.call.partition("(")[0]
            # The name comes first because `re` finds a literal far faster than a boundary.
            return re.compile(rf"{name}(?<![\w.]{name})(?=\s*\()")
        return re.compile(self.header or self.pattern or "")


class IncludeRule(Row):
    """A header to include where one of its names is used and nothing is sure to declare it."""

    section = "includes"
    header: str
    names: Expression
    # Other headers that declare the names.
    unless_included: Expression | None = None
    clue: str = ""

    @cached_property
    def expression(self) -> re.Pattern[str]:
        return re.compile(rf"(?:{self.names})\b")

    @cached_property
    def suppliers(self) -> str:
        return "|".join(filter(None, [re.escape(self.header), self.unless_included]))


class FlagRule(Rule):
    """A compiler flag to remove; with a `cause`, text in a build script to report instead."""

    section = "flags"
    flag: Expression
    # An option whose value it may be, and which then goes with it.
    after: Expression | None = None
    # If one flag of a group stays in torch's list, all stay, since torch then adds none.
    group: str | None = None


class NameRule(Rule):
    """A dotted Python name and its successor, which may need `module` imported."""

    section = "names"
    name: str
    to: str | None = None
    module: str | None = None


class _File(Row):
    section = PROJECT_RULES
    format: Literal["1"] = "1"
    cpp: tuple[Any, ...] = ()
    includes: tuple[Any, ...] = ()
    flags: tuple[Any, ...] = ()
    names: tuple[Any, ...] = ()
    variables: dict[str, Literal["remove", "default"]] = Field(default_factory=dict)


@dataclass(frozen=True)
class PortRules:
    cpp: tuple[CppRule, ...] = ()
    includes: tuple[IncludeRule, ...] = ()
    flags: tuple[FlagRule, ...] = ()
    names: tuple[NameRule, ...] = ()
    # Variables that a build script must not overwrite.
    variables: dict[str, Literal["remove", "default"]] = field(default_factory=dict)


def torch_release(torch: str) -> Version:
    """A version as people write it: 2.3, v2.3.1, 2.3.1+cu118, 2.3.*, torch==2.3.1."""
    try:
        return Version(Version(re.sub(r"^(?:torch)?=*|\.[*x]$", "", torch.strip())).base_version)
    except InvalidVersion:
        raise InputError(f"{torch!r} is not a torch version", "Write it as in 2.3.1.") from None


def load_rules(folder: Path, torch: str) -> PortRules:
    """The rules that hold for this torch. The project's own come first."""
    release = torch_release(torch)
    path, shipped = folder / PROJECT_RULES, shipped_rules()
    own = _parse(path) if path.is_file() else PortRules()
    return PortRules(
        cpp=tuple(rule for rule in own.cpp + shipped.cpp if Version(rule.since) <= release),
        includes=own.includes + shipped.includes,
        flags=tuple(rule for rule in own.flags + shipped.flags if Version(rule.since) <= release),
        names=tuple(rule for rule in own.names + shipped.names if Version(rule.since) <= release),
        variables=shipped.variables | own.variables,
    )


@cache
def shipped_rules() -> PortRules:
    return _parse(Path(__file__).with_name("rules.yaml"))


def _parse(path: Path) -> PortRules:
    node, _ = read_document(path)
    file = parse_row(_File, node) if node else _File()
    return PortRules(
        cpp=tuple(parse_row(CppRule, row, context=path.parent) for row in file.cpp),
        includes=tuple(parse_row(IncludeRule, row) for row in file.includes),
        flags=tuple(parse_row(FlagRule, row) for row in file.flags),
        names=tuple(parse_row(NameRule, row) for row in file.names),
        variables=file.variables,
    )
