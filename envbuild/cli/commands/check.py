"""The command `envbuild check`."""

import typer

from envbuild.cli.options import AllowPtx, Driver, Gpus, Json, Recipe


def command(
    recipe: Recipe,
    gpus: Gpus = None,
    driver: Driver = None,
    allow_ptx: AllowPtx = False,
    json: Json = False,
) -> None:
    """Refuse a recipe that cannot work, before anything is downloaded."""
    from envbuild.cli.output import print_findings, print_json, say
    from envbuild.pipeline.commands.check import check_with_project

    verdicts = check_with_project(recipe, gpus=gpus or (), driver=driver, allow_ptx=allow_ptx)
    ok = all(verdict.ok for verdict in verdicts)
    if json:
        findings = []
        for verdict in verdicts:
            findings += verdict.findings
        print_json({"ok": ok, "findings": findings, "environments": verdicts})
    else:
        for verdict in verdicts:
            print_findings(verdict.findings)
            say(verdict.summary, "green" if verdict.ok else "red")
    raise typer.Exit(0 if ok else 1)
