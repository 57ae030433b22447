"""The command `envbuild doctor`."""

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
    succeeded = _show_host(json) if log is None else _show_log(log, json)
    if not succeeded:
        raise typer.Exit(1)


def _show_host(json: bool) -> bool:
    """Show the checks of this machine, and return whether none failed."""
    from envbuild.cli.output import print_json, print_table, say
    from envbuild.verify.doctor.host import check_host

    checks = check_host()
    if json:
        print_json({"checks": checks})
    else:
        rows = [(check.name, check.status, check.reason) for check in checks]
        print_table(("check", "status", "reason"), rows)
        fixes = [f"fix for {check.name}: {check.fix}" for check in checks if check.fix]
        for fix in dict.fromkeys(fixes):
            say(fix)
    return all(check.status != "failed" for check in checks)


def _show_log(log: str, json: bool) -> bool:
    """Show what is known of the error in a log, and return whether its cause was found."""
    from envbuild.cli.output import print_findings, print_json, say
    from envbuild.verify.doctor.logs import diagnose

    diagnosis = diagnose(log)
    if json:
        print_json(diagnosis)
    elif diagnosis.findings:
        print_findings(diagnosis.findings)
        if len(diagnosis.perhaps) == len(diagnosis.findings):
            say(
                "\nThe log does not prove that reason. If it is wrong, start from here:\n", "yellow"
            )
            say(diagnosis.first_error)
    else:
        say("The cause is not known: no signature fits this log. Start from here:\n", "yellow")
        say(diagnosis.first_error)
        say("\nIf that only says that a command failed, the real error is earlier in the log.")
    return bool(diagnosis.findings)
