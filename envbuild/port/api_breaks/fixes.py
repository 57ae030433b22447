"""Choose which of a script's broken uses to mend, and report the rest."""

from collections.abc import Mapping, Sequence

from packaging.version import Version

from envbuild.core.report import Finding
from envbuild.port.api_breaks.names import mend
from envbuild.port.api_breaks.table import Break, shipped_breaks
from envbuild.port.api_breaks.uses import BrokenUse, find_sites
from envbuild.source.draft import Draft, Edit
from envbuild.source.python.text import Script


def port_breaks(
    draft: Draft,
    script: Script,
    rows: Sequence[Break],
    versions: Mapping[str, Version],
    *,
    eager: bool,
    trusts_checkpoints: bool = False,
) -> list[Edit]:
    """Return the edits that `versions` need, and flag what they leave.

    `eager` adds the harmless edits for packages whose version is not known.
    """
    sites = find_sites(script, rows)

    def is_wanted(row: Break) -> bool:
        if row.risk and not trusts_checkpoints:
            return False
        return row.is_wanted(versions) if eager else row.applies(versions)

    # A module's import can be removed only if all its uses are mended, whatever broke each.
    modules = tuple(f"{site.name}." for site in sites if is_wanted(site.row))
    chosen = [
        site
        for site in sites
        if is_wanted(site.row) or (site.row.portable and site.name.startswith(modules))
    ]
    # And it must be, or it would still load the module that the edits are to avoid.
    chosen_names = [site.name for site in chosen]
    for site in sites:
        is_their_module = any(name.startswith(f"{site.name}.") for name in chosen_names)
        if site not in chosen and site.row.to is None and is_their_module:
            chosen.append(site)
    edits, mended = mend(script, chosen, [*rows, *shipped_breaks()])
    for site in sites:
        if finding := _left(site, site in mended, versions, eager=eager):
            draft.flag(script.span(site.node)[0], finding)
    return edits


def _left(
    site: BrokenUse, is_mended: bool, versions: Mapping[str, Version], *, eager: bool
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
