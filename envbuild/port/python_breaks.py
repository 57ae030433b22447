"""Choose which of a script's broken uses to mend, and report the rest."""

from collections.abc import Mapping, Sequence

from packaging.version import Version

from envbuild.core.report import Finding
from envbuild.port.break_rows import Break, shipped_breaks
from envbuild.port.draft import Draft, Edit
from envbuild.port.python_names import mend
from envbuild.port.python_text import Script
from envbuild.port.python_uses import Site, find_sites


def port_breaks(
    draft: Draft,
    script: Script,
    rows: Sequence[Break],
    versions: Mapping[str, Version],
    *,
    eager: bool,
) -> list[Edit]:
    """`eager`: also mend what other releases break, if the edited code runs on all of them."""
    sites = find_sites(script, rows)
    # A module's import can be removed only if all its uses are mended, whatever broke each.
    modules = tuple(f"{site.name}." for site in sites if site.row.applies(versions))
    chosen = [
        site
        for site in sites
        if site.row.applies(versions)
        or (site.row.portable and (eager or site.name.startswith(modules)))
    ]
    edits, mended = mend(script, chosen, [*rows, *shipped_breaks()])
    for site in sites:
        if finding := _left(site, site in mended, versions, eager=eager):
            draft.flag(script.span(site.node)[0], finding)
    return edits


def _left(
    site: Site, is_mended: bool, versions: Mapping[str, Version], *, eager: bool
) -> Finding | None:
    row = site.row
    if is_mended:
        fix = "Load only files that you trust, or undo this edit."
        risk = Finding(code="port-trust", severity="warning", cause=row.risk, fix=fix)
        return risk if row.risk else None
    if not row.applies(versions) and (row.package in versions or not eager):
        return None
    severity = row.severity if row.package in versions else "warning"
    return Finding(
        code=row.code, severity=severity, cause=cause_of(row, site.name), fix=fix_of(row)
    )


def cause_of(row: Break, name: str) -> str:
    release = f"{row.package} {row.since}"
    if row.cause:
        return row.cause.replace("$0", name)
    if row.keyword:
        return f"from {release}, {name} takes no `{row.keyword}`"
    if row.lacks:
        return f"from {release}, {name} needs a `{row.lacks}`"
    return f"{name} is gone from {release}" + (f" until {row.until}" if row.until else " on")


def fix_of(row: Break) -> str:
    if row.fix or row.to is None:
        return row.fix
    if row.lacks:
        return f"Pass {row.lacks}={row.to}."
    if row.then:
        return f"Write {row.to}(...){row.then} in its place."
    return f"Write {row.to} in its place." if row.to else "Remove the argument."
