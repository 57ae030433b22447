"""Choose among the install commands of one file, where they disagree about a package."""

import re
from dataclasses import dataclass

from envbuild.init.claims import Claim, StatedVersion, Wanted, WantedFromConda
from envbuild.knowledge.compat.versions import overlap
from envbuild.knowledge.names.python import pip_name
from envbuild.source.shell import ShellCommand, arguments

_UNINSTALL = re.compile(
    r"(?:(?:python[\d.]* -m |uv )?pip[\d.]*|conda|mamba|micromamba) +(?:-[\w-]+ +)*"
    r"(?:uninstall|remove)\b(.*)"
)
_ACTIVATE = re.compile(r"(?:conda|mamba|micromamba|source) +activate +(\S+)")
_IN_ENVIRONMENT = re.compile(r"(?:conda|mamba|micromamba) .*?(?:-n|--name)[ =]+(\S+)")


@dataclass
class _Step:
    command: ShellCommand
    # The name of the conda environment that it changes, or "" if the script has named none.
    environment: str
    claims: list[Claim]


class ScriptInstalls:
    """The claims of a script, without those that a later command is sure to undo."""

    def __init__(self) -> None:
        """Start before the first command."""
        self._steps: list[_Step] = []
        self._steps_by_package: dict[str, list[_Step]] = {}
        self._environment = ""

    def add(self, command: ShellCommand, claims: list[Claim]) -> None:
        """Take the next command and its claims."""
        if activated := _ACTIVATE.match(command.text):
            self._environment = activated[1]
        named = _IN_ENVIRONMENT.match(command.text)
        step = _Step(command, named[1] if named else self._environment, claims)
        if uninstall := _UNINSTALL.match(command.text):
            for option, word in arguments(uninstall[1], ("-n", "--name", "-r", "--requirement")):
                if not option:
                    self._undo(pip_name(word), step, None)
        for claim in claims:
            self._undo(_package(claim), step, claim)
        self._steps.append(step)
        for package in {_package(claim) for claim in claims} - {""}:
            self._steps_by_package.setdefault(package, []).append(step)

    def claims(self) -> list[Claim]:
        """Return what still holds at the end of the script."""
        return [claim for step in self._steps for claim in step.claims]

    def _undo(self, package: str, later: _Step, replacement: Claim | None) -> None:
        """Drop the earlier claims on a package that is removed, or replaced by another version."""
        for step in self._steps_by_package.get(package, ()):
            is_same_place = step.environment == later.environment
            if not (is_same_place and later.command.follows_surely(step.command)):
                continue
            undone = [claim for claim in step.claims if _package(claim) == package]
            if replacement:
                undone = [claim for claim in undone if _contradict(claim, replacement)]
            if undone and package == "torch":  # that command's CUDA was the old torch's
                undone += [claim for claim in step.claims if claim.subject == "cuda"]
            step.claims = [claim for claim in step.claims if claim not in undone]


def code_before_prose(claims: list[tuple[Claim, bool]]) -> list[Claim]:
    """Move to the end what a sentence installs against a code block. True marks a block's claim."""
    in_blocks: dict[str, list[Claim]] = {}
    for claim, is_code in claims:
        if is_code and _package(claim):
            in_blocks.setdefault(_package(claim), []).append(claim)
    first: list[Claim] = []
    last: list[Claim] = []
    for claim, is_code in claims:
        rivals = [] if is_code else in_blocks.get(_package(claim), [])
        gives_way = any(
            rival.trust is claim.trust and _contradict(claim, rival) for rival in rivals
        )
        (last if gives_way else first).append(claim)
    return [*first, *last]


def _package(claim: Claim) -> str:
    """Return the package that a claim installs, or "" for any other claim."""
    is_install = isinstance(claim.value, Wanted | WantedFromConda | StatedVersion)
    return pip_name(claim.subject) if is_install and claim.subject != "cuda" else ""


def _specifier(claim: Claim) -> str:
    match claim.value:
        case Wanted(dependency) if not dependency.marker:
            return dependency.specifier.partition("+")[0]
        case StatedVersion(version):
            return version.partition("+")[0]
    return ""


def _contradict(first: Claim, second: Claim) -> bool:
    return not overlap(_specifier(first), _specifier(second))
