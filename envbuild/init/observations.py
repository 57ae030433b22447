"""What `init` tells the user: the things that it changed, left out or could not place."""

from collections.abc import Iterable
from dataclasses import dataclass

from envbuild.core.errors import Location
from envbuild.core.report import Finding, FindingKind
from envbuild.core.secrets import mask_command, redact
from envbuild.solve.recipe.repository import Remark

CHANGED = "changed"
LEFT_OUT = "left-out"
NOT_PLACED = "not-placed"
DOWNLOAD = "download"
GUESSED = "guessed"
# Starts the line of a recipe that records `init --from`.
FROM_MARK = "# --from "

_LONGEST_CAUSE = 400


@dataclass(frozen=True)
class Observation:
    """A finding of `init`. If the recipe lacks something, it also holds the entry for `gaps`."""

    finding: Finding
    gap: Remark | None = None

    @property
    def where(self) -> Location:
        """Return the line of the repository that it is about."""
        return location_of(self.finding)


def location_of(finding: Finding) -> Location:
    """Return the line of the repository that a finding is about."""
    return Location(finding.file or ".", finding.line)


def _finding(
    code: str, cause: str, where: Location, fix: str = "", kind: FindingKind | None = None
) -> Finding:
    # Before it is cut, because half an address no longer looks like one.
    cause = redact(mask_command(cause))
    if len(cause) >= _LONGEST_CAUSE:
        cause = f"{cause[:_LONGEST_CAUSE]}..."
    return Finding(
        code=code,
        severity="warning" if code in (NOT_PLACED, GUESSED) else "note",
        cause=cause,
        fix=fix,
        file=where.file,
        line=where.line,
        kind=kind,
    )


def changed(cause: str, where: Location) -> Observation:
    """Report that the recipe has something other than what the authors ask for."""
    return Observation(_finding(CHANGED, cause, where, kind="departure"))


def narrowed(cause: str, where: Location) -> Observation:
    """Report a choice that lies within what the repository allows."""
    return Observation(_finding(CHANGED, cause, where))


def left_out(what: str, where: Location, kind: FindingKind | None = None) -> Observation:
    """Report something that the project does not need."""
    return Observation(_finding(LEFT_OUT, f"left out {what}", where, kind=kind))


def not_placed(cause: str, where: Location, fix: str = "") -> Observation:
    """Report an instruction of the authors that the recipe does not follow."""
    return Observation(_finding(NOT_PLACED, cause, where, fix, "departure"))


def gap(name: str, cause: str, where: Location, fix: str, *, module: str = "") -> Observation:
    """Report a package that the recipe lacks. Give `module` if another package may yet bring it."""
    finding = _finding(NOT_PLACED, cause, where, fix, "gap")
    return Observation(finding, Remark(cause, where, name, module))


def guessed(cause: str, where: Location, fix: str) -> Observation:
    """Report a choice for which the repository gives no ground."""
    return Observation(_finding(GUESSED, cause, where, fix))


def may_download(call: str, where: Location, *, is_required: bool) -> Observation:
    """Report a call whose downloads the recipe cannot list. `make` repeats a required one."""
    kind: FindingKind | None = "departure" if is_required else None
    fix = "Where there is no network, list its files under `assets`, or bring them along."
    return Observation(_finding(DOWNLOAD, f"`{call}` may download something", where, fix, kind))


def findings_of(observations: Iterable[Observation]) -> list[Finding]:
    """List the findings in order. One that a file repeats is listed once."""
    findings: dict[tuple[str, str, str | None], Finding] = {}
    for observation in observations:
        finding = observation.finding
        findings.setdefault((finding.code, finding.cause, finding.file), finding)
    return list(findings.values())


def gaps_of(observations: Iterable[Observation]) -> list[Remark]:
    """List the first gap of each name."""
    gaps: dict[str, Remark] = {}
    for observation in observations:
        if observation.gap:
            gaps.setdefault(observation.gap.name, observation.gap)
    return list(gaps.values())
