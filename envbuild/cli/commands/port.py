"""The command `envbuild port`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from envbuild.cli.options import Json


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The source, or one file of it.")],
    torch: Annotated[
        str | None, typer.Option(metavar="VERSION", help="The torch to port to, such as 2.3.1.")
    ] = None,
    recipe: Annotated[
        str | None,
        typer.Option(
            "--recipe",
            metavar="RECIPE",
            help="Port to this recipe's torch. The default is DIR/envbuild.yaml.",
        ),
    ] = None,
    write: Annotated[bool, typer.Option("--write", help="Change the files.")] = False,
    trust_checkpoints: Annotated[
        bool,
        typer.Option(
            "--trust-checkpoints",
            help="Pass weights_only=False to torch.load. A checkpoint can then run any code.",
        ),
    ] = False,
    json: Json = False,
) -> None:
    """Show or make the edits that old code needs for a newer torch."""
    from envbuild.cli.output import counted, print_findings, print_json, say
    from envbuild.pipeline.commands.port import target_versions
    from envbuild.port import plan_port

    versions = target_versions(folder, torch, recipe)
    version = versions["torch"]
    port = plan_port(folder, version, versions, trusts_checkpoints=trust_checkpoints)
    if write:
        port.write()
    findings = port.findings(written=write)
    changed = [file.name for file in port.changed]
    if json:
        diff = "".join(file.diff_text() for file in port.changed)
        print_json(
            {
                "torch": version,
                "written": write,
                "changed": changed,
                "diff": diff,
                "findings": findings,
            }
        )
    else:
        # As bytes, so that the diff applies whatever the files' encoding is.
        sys.stdout.buffer.write(port.diff())
        sys.stdout.buffer.flush()
        print_findings(findings)
        count = counted(len(changed), "file")
        if not changed:
            say(f"Nothing to rewrite for torch {version}.")
        elif write:
            say(f"Ported {count} to torch {version}.")
        else:
            say(f"Porting to torch {version} changes {count}; --write applies this.")
    if any(finding.severity == "error" for finding in findings):
        raise typer.Exit(1)
