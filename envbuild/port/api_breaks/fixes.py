"""Choose which of a file's broken uses to fix, and report the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from envbuild.core.report import Finding
from envbuild.port.api_breaks.successors import write_successors
from envbuild.port.api_breaks.table import Break, shipped_breaks
from envbuild.port.api_breaks.uses import BreakSite, find_sites
from envbuild.source.draft import Draft, Edit
from envbuild.source.python.file import PythonFile


@dataclass(frozen=True)
class FixPolicy:
    """A policy says which rows of the table of breaks to act on."""

    # The releases of Python and of the packages, as far as they are known.
    versions: Mapping[str, Version]
    # Whether to act for a package whose release is not known: to make the edits that can do no
    # harm, and to warn of the other breaks.
    covers_unknown_versions: bool = False
    # Whether to make the edits that give up a safe default, such as that of `torch.load`.
    takes_risks: bool = False

    def edits(self, row: Break) -> bool:
        """Return whether the uses of this row are to be edited."""
        if row.risk and not self.takes_risks:
            return False
        if self.covers_unknown_versions:
            return row.is_wanted(self.versions)
        return row.applies(self.versions)

    def reports(self, row: Break) -> bool:
        """Return whether a use of this row that was not fixed is to be reported."""
        if row.package not in self.versions:
            return self.covers_unknown_versions
        return row.applies(self.versions)


def port_breaks(
    draft: Draft, file: PythonFile, rows: Sequence[Break], policy: FixPolicy
) -> list[Edit]:
    """Return the edits that the policy asks for, and flag what they leave."""
    sites = find_sites(file, rows)
    edits, fixed = write_successors(file, _sites_to_fix(sites, policy), [*rows, *shipped_breaks()])
    for site in sites:
        offset, _ = file.span(site.node)
        if site in fixed:
            if site.row.risk:
                draft.flag(offset, _risk_finding(site.row))
        elif policy.reports(site.row):
            draft.flag(offset, _unfixed_finding(site, policy))
    return edits


def _sites_to_fix(sites: list[BreakSite], policy: FixPolicy) -> list[BreakSite]:
    """Return the sites that the policy asks for, and those that must be fixed with them."""
    # A module's import can be removed only if all its uses are fixed, whatever broke each.
    modules = tuple(f"{site.name}." for site in sites if policy.edits(site.row))
    chosen = []
    for site in sites:
        if policy.edits(site.row) or (site.row.portable and site.name.startswith(modules)):
            chosen.append(site)
    # And it must be removed, or it would still load the module that the edits are to avoid.
    chosen_names = [site.name for site in chosen]
    for site in sites:
        is_their_module = any(name.startswith(f"{site.name}.") for name in chosen_names)
        if is_their_module and site.row.to is None and site not in chosen:
            chosen.append(site)
    return chosen


def _risk_finding(row: Break) -> Finding:
    fix = "Load only files that you trust, or undo this edit."
    return Finding(code="port-trust", severity="warning", cause=row.risk, fix=fix)


def _unfixed_finding(site: BreakSite, policy: FixPolicy) -> Finding:
    row = site.row
    severity = row.severity if row.package in policy.versions else "warning"
    cause = cause_of(row, site.name)
    return Finding(code=row.code, severity=severity, cause=cause, fix=fix_of(row))


def cause_of(row: Break, name: str) -> str:
    """Say what a row's release did to `name`, which is the row's name or something inside it."""
    release = f"{row.package} {row.since}"
    if row.cause:
        return row.cause.replace("$0", name)
    if row.keyword:
        return f"from {release}, {name} takes no `{row.keyword}`"
    if row.lacks:
        return f"from {release}, {name} needs a `{row.lacks}`"
    if row.until:
        return f"{name} is gone from {release} until {row.until}"
    return f"{name} is gone from {release} on"


def fix_of(row: Break) -> str:
    """Say how to fix a use of this row by hand."""
    if row.fix or row.to is None:
        return row.fix
    if row.lacks:
        return f"Pass {row.lacks}={row.to}."
    if row.then:
        return f"Write {row.to}(...){row.then} in its place."
    return f"Write {row.to} in its place." if row.to else "Remove the argument."
