"""Load the porting rules: those of rules.yaml, and those that a project adds."""

import re
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from envbuild.core.document import read_document
from envbuild.core.errors import InputError
from envbuild.core.report import Finding, Severity
from envbuild.core.tables import Row, parse_row
from envbuild.core.text import read
from envbuild.port.cpp.steps import STEPS

PROJECT_RULES = "envbuild-port.yaml"
# An argument in the `to` of a `call` rule, such as $size.
PLACEHOLDER = re.compile(r"\$(\w+)")
_SIGNATURE = re.compile(r"(\w+)\(((?:\w+, *)*(?:\w+(?:\.\.\.)?)?)\)")


def _checked_expression(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return text


def _read_helper(name: str, info: ValidationInfo) -> str:
    """Return the code of a helper file, which must be in the folder of the rules or below it."""
    assert isinstance(info.context, Path)
    path = info.context / name
    if not (path.is_file() and path.resolve().is_relative_to(info.context.resolve())):
        raise ValueError(f"there is no file {name} in this folder")
    return "\n".join(read(path).text.splitlines())


Expression = Annotated[str, AfterValidator(_checked_expression)]
Release = Annotated[str, AfterValidator(lambda text: str(Version(text)))]


class Rule(Row):
    """A rule holds from the torch release `since`. With a `cause`, each match is a finding."""

    since: Release = "0"
    code: str = "port-by-hand"
    severity: Severity = "error"
    cause: str = ""
    fix: str = ""

    def finding(self, matched: str) -> Finding:
        """Return the rule's finding, with the matched text in place of `$0`."""
        cause = self.cause.replace("$0", matched)
        return Finding(code=self.code, severity=self.severity, cause=cause, fix=self.fix)


_AnyRule = TypeVar("_AnyRule", bound=Rule)


class CppRule(Rule):
    """A C++ rule matches a header, a call or a pattern, and rewrites it, reports it, or both."""

    section = "cpp"
    header: Expression | None = None
    call: str | None = None
    pattern: Expression | None = None
    # The replacement, or the name of the function in cpp/steps.py that works it out.
    to: str | None = None
    step: str | None = None
    # The rule holds only in the arguments of a function or macro of this name.
    within: Expression | None = None
    # The headers, and the helper code, that the replacement needs.
    needs: tuple[str, ...] = ()
    helper: Annotated[str, AfterValidator(_read_helper)] = ""
    # The rule does not hold under such an `#if`, or in a file that is compiled with such a header.
    unless: Expression | None = None
    unless_included: Expression | None = None
    # Texts separated by |. The pattern is tried only on a file that contains one of them.
    clue: str = ""
    # Whether the replacement is C as well as C++.
    also_c: bool = False
    # Whether the replacement is a macro that expands to a bare `if`, as TORCH_CHECK does.
    is_bare_if: bool = False

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        """Refuse a rule whose fields do not fit together."""
        if len([subject for subject in (self.header, self.call, self.pattern) if subject]) != 1:
            raise ValueError("a rule takes exactly one of header, call and pattern")
        if not (self.rewrites or self.cause):
            raise ValueError("a rule needs `to` or `cause`")
        if self.step:
            self._check_step(self.step)
        if self.call:
            self._check_call(self.call)
        elif self.pattern and self.to:
            try:
                self.expression.sub(self.to, "")
            except (re.error, IndexError) as error:
                raise ValueError(f"`to` does not fit the pattern: {error}") from None
        return self

    def _check_step(self, step: str) -> None:
        if step not in STEPS:
            raise ValueError(f"there is no step {step!r}")
        groups = STEPS[step].groups
        if not groups.issubset(self.expression.groupindex):
            raise ValueError(f"this step needs the named groups {', '.join(sorted(groups))}")

    def _check_call(self, call: str) -> None:
        if self.to is None or not _SIGNATURE.fullmatch(call):
            raise ValueError("a call is written as name(a, b) and needs `to`")
        remaining = [parameter.rstrip(".") for parameter in self.parameters]
        for name in PLACEHOLDER.findall(self.to):
            if name not in remaining:
                raise ValueError("`to` may use each of the call's arguments once, in their order")
            remaining = remaining[remaining.index(name) + 1 :]

    @property
    def rewrites(self) -> bool:
        return self.to is not None or self.step is not None

    @property
    def callee(self) -> str:
        """Return the function's name in `call`, or "" for another kind of rule."""
        return (self.call or "").partition("(")[0]

    @cached_property
    def parameters(self) -> list[str]:
        """List the parameters in `call`. The last may end in "...", and then takes the rest."""
        return re.findall(r"[\w.]+", self.call or "")[1:]

    @cached_property
    def clues(self) -> list[str]:
        """List the texts of which a file must contain one for the rule to be worth trying.

        Without a `clue`, that is the function's name, or a pattern that is just one word.
        """
        if self.clue:
            return self.clue.split("|")
        if self.call:
            return [self.callee]
        word = re.fullmatch(r"\\b([\w:]+)\\b", self.pattern or "")
        return [word[1] if word else ""]

    @cached_property
    def expression(self) -> re.Pattern[str]:
        """Compile the expression that finds the rule's header, pattern or function name."""
        if self.call:
            # The name comes first because `re` finds a literal far faster than a boundary.
            return re.compile(rf"{self.callee}(?<![\w.]{self.callee})(?=\s*\()")
        return re.compile(self.header or self.pattern or "")


class IncludeRule(Row):
    """An include rule adds a header where one of its names is used and may be undeclared."""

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
        """Return a pattern for all the headers that declare the names."""
        if self.unless_included:
            return f"{re.escape(self.header)}|{self.unless_included}"
        return re.escape(self.header)


class FlagRule(Rule):
    """A flag rule removes a compiler flag. With a `cause`, it reports matching text instead."""

    section = "flags"
    flag: Expression
    # An option whose value it may be, and which then goes with it.
    after: Expression | None = None
    # If one flag of a group stays in torch's list, all stay, since torch then adds none.
    group: str | None = None


class NameRule(Rule):
    """A name rule gives a dotted Python name its successor, which may need `module` imported."""

    section = "names"
    name: str
    to: str | None = None
    module: str | None = None


class _RulesFile(Row):
    """This is a file of rules. Its rows are parsed one by one, so that errors name their line."""

    section = PROJECT_RULES
    format: Literal["1"] = "1"
    cpp: tuple[Any, ...] = ()
    includes: tuple[Any, ...] = ()
    flags: tuple[Any, ...] = ()
    names: tuple[Any, ...] = ()
    variables: dict[str, Literal["remove", "default"]] = Field(default_factory=dict)


@dataclass(frozen=True)
class PortRules:
    """These are the rules of one port, in the order in which they are applied."""

    cpp: tuple[CppRule, ...] = ()
    includes: tuple[IncludeRule, ...] = ()
    flags: tuple[FlagRule, ...] = ()
    names: tuple[NameRule, ...] = ()
    # Variables that a build script must not overwrite.
    variables: dict[str, Literal["remove", "default"]] = field(default_factory=dict)


def torch_release(torch: str) -> Version:
    """Parse a version as people write it: 2.3, v2.3.1, 2.3.1+cu118, 2.3.* or torch==2.3.1."""
    bare = re.sub(r"^(?:torch)?=*|\.[*x]$", "", torch.strip())
    try:
        return Version(Version(bare).base_version)
    except InvalidVersion:
        raise InputError(f"{torch!r} is not a torch version", "Write it as in 2.3.1.") from None


def load_rules(folder: Path, torch: str) -> PortRules:
    """Return the rules that hold for this torch. The project's own come first."""
    release = torch_release(torch)
    own_file = folder / PROJECT_RULES
    own = _read_rules(own_file) if own_file.is_file() else PortRules()
    shipped = shipped_rules()
    return PortRules(
        cpp=_in_force(own.cpp + shipped.cpp, release),
        includes=own.includes + shipped.includes,
        flags=_in_force(own.flags + shipped.flags, release),
        names=_in_force(own.names + shipped.names, release),
        variables=shipped.variables | own.variables,
    )


def _in_force(rules: tuple[_AnyRule, ...], release: Version) -> tuple[_AnyRule, ...]:
    return tuple(rule for rule in rules if Version(rule.since) <= release)


@cache
def shipped_rules() -> PortRules:
    """Return envbuild's own rules, for every torch."""
    return _read_rules(Path(__file__).with_name("rules.yaml"))


def _read_rules(path: Path) -> PortRules:
    document, _ = read_document(path)
    file = parse_row(_RulesFile, document) if document else _RulesFile()
    return PortRules(
        cpp=tuple(parse_row(CppRule, row, context=path.parent) for row in file.cpp),
        includes=tuple(parse_row(IncludeRule, row) for row in file.includes),
        flags=tuple(parse_row(FlagRule, row) for row in file.flags),
        names=tuple(parse_row(NameRule, row) for row in file.names),
        variables=file.variables,
    )
