"""`envbuild scan`."""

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
    from envbuild.cli.output import say

    lines = []
    for each in scan.findings:
        state = "fixed" if each.fixed else each.severity
        cell = f" (cell {each.notebook.cell}, line {each.notebook.line})" if each.notebook else ""
        lines.append(
            f"{each.file}:{each.line}:{each.column}: {state}: {each.cause}{cell} [{each.code}]"
        )
        if each.fix:
            lines.append(f"  {'note' if each.fixable else 'fix'}: {each.fix}")
    fixed = sum(each.fixed for each in scan.findings)
    fixable = sum(each.fixable for each in scan.findings)
    outcome = f"; {fixed} fixed" if fixed else f"; --fix rewrites {fixable}" if fixable else ""
    say("\n".join([*lines, f"{len(scan.findings)} found in {scan.files} files{outcome}"]))
