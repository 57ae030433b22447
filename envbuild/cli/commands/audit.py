"""The command `envbuild audit`."""

from typing import Annotated

import typer

from envbuild.cli.options import AllowPtx, Driver, Gpus, Json


def command(
    target: Annotated[
        str, typer.Argument(help="A wheel, a venv or conda prefix, a bundle, or an image.")
    ],
    gpus: Gpus = None,
    driver: Driver = None,
    glibc: Annotated[
        str | None, typer.Option(metavar="VERSION", help="The target's glibc, such as 2.28.")
    ] = None,
    within: Annotated[
        str | None,
        typer.Option(
            "--in",
            metavar="ENV",
            help="Check a wheel as if installed in this prefix, bundle or image.",
        ),
    ] = None,
    allow_ptx: AllowPtx = False,
    as_json: Json = False,
) -> None:
    """Check that binaries would load and run on a GPU, without running them."""
    from envbuild.cli.output import print_findings, print_json, print_table, say
    from envbuild.knowledge.catalog.search import needing_device_code
    from envbuild.store.cache import open_cache
    from envbuild.verify.audit.model import AuditTarget
    from envbuild.verify.audit.run import audit

    machine = AuditTarget(tuple(gpus or ()), driver, glibc, allow_ptx, needing_device_code())
    with open_cache() as cache:
        result = audit(cache, target, machine, within=within)
    status = "failed" if result.failed else "passed"
    if as_json:
        print_json({"format": 1, "target": target, "status": status, **vars(result)})
    else:
        if result.coverage:
            print_table(*result.table())
        print_findings(result.findings)
        summary = f"{status}: {result.binaries} binaries read"
        if not result.gpus:
            summary += "; GPU code was not checked, as no --gpu was given"
        say(summary)
    raise typer.Exit(1 if result.failed else 0)
