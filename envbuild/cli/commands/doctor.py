"""`envbuild doctor`."""

from typing import Annotated

import typer

from envbuild.cli.options import Json


def command(
    log: Annotated[
        str | None, typer.Argument(help="An error log to explain; `-` reads standard input.")
    ] = None,
    json: Json = False,
) -> None:
    """Check this host, or name the root cause of an error in a log."""
    if not (_show_host(json) if log is None else _show_log(log, json)):
        raise typer.Exit(1)


def _show_host(json: bool) -> bool:
    from envbuild.cli.output import print_json, print_table, say
    from envbuild.verify.doctor.host import check_host

    checks = check_host()
    if json:
        print_json({"checks": checks})
    else:
        print_table(("check", "status", "reason"), ((c.name, c.status, c.reason) for c in checks))
        for fix in dict.fromkeys(f"fix for {c.name}: {c.fix}" for c in checks if c.fix):
            say(fix)
    return all(check.status != "failed" for check in checks)


def _show_log(log: str, json: bool) -> bool:
    from envbuild.cli.output import print_findings, print_json, say
    from envbuild.verify.doctor.logs import diagnose

    diagnosis = diagnose(log)
    if json:
        print_json(diagnosis)
    elif diagnosis.findings:
        print_findings(diagnosis.findings)
    else:
        say("The cause is not known: no signature fits this log. Start from here:\n", "yellow")
        say(diagnosis.first_error)
        say("\nIf that only says that a command failed, the real error is earlier in the log.")
    return bool(diagnosis.findings)
