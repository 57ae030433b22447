"""The command `envbuild scan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envbuild.cli.options import Json

if TYPE_CHECKING:
    from envbuild.port.devices.model import Scan


def command(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="A folder, a script or a notebook.")
    ] = Path(),
    fix: Annotated[bool, typer.Option("--fix", help="Rewrite it to run on a CPU too.")] = False,
    sarif: Annotated[bool, typer.Option("--sarif", help="Print the result as SARIF.")] = False,
    json: Json = False,
) -> None:
    """Find Python that needs CUDA, and make it run on a CPU too."""
    from envbuild.cli.output import print_json
    from envbuild.core.errors import InputError
    from envbuild.port.devices.folder import scan_folder
    from envbuild.port.devices.sarif import as_sarif

    if json and sarif:
        raise InputError("--json and --sarif both print the result", "Give one of them.")
    scan = scan_folder(folder, fix=fix)
    if json or sarif:
        print_json(as_sarif(scan) if sarif else scan)
    else:
        _show(scan)
    if scan.failed:
        raise typer.Exit(1)


def _show(scan: "Scan") -> None:
    """Print each finding as a compiler does, and then how many there are."""
    from envbuild.cli.output import say

    lines = []
    for finding in scan.findings:
        place = f"{finding.file}:{finding.line}:{finding.column}"
        state = "fixed" if finding.fixed else finding.severity
        cause = finding.cause
        if finding.notebook:
            cause += f" (cell {finding.notebook.cell}, line {finding.notebook.line})"
        lines.append(f"{place}: {state}: {cause} [{finding.code}]")
        if finding.fix:
            label = "note" if finding.fixable else "fix"
            lines.append(f"  {label}: {finding.fix}")

    summary = f"{len(scan.findings)} found in {scan.files} files"
    fixed_count = sum(finding.fixed for finding in scan.findings)
    fixable_count = sum(finding.fixable for finding in scan.findings)
    if fixed_count:
        summary += f"; {fixed_count} fixed"
    elif fixable_count:
        summary += f"; --fix rewrites {fixable_count}"
    say("\n".join([*lines, summary]))
