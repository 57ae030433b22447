"""Read the probe's command line, choose the checks, run them and report."""

from __future__ import annotations

import argparse
import os
import re
import resource
import shutil
import sys
import tempfile
from pathlib import Path

from .checks.gpu import Machine
from .isolate import stop_on_signals
from .model import CUDA, FAILED, SKIPPED, Outcome, ProbeCheck
from .output import Row, print_table, result_rows, write_json
from .project.checks import ProjectChecks
from .schedule import Schedule
from .spec import LIBRARIES, SPEC_FILE, read_spec
from .suite import Suite, build_suite

# The exit code when nothing failed, but a main script could not be tested.
INCOMPLETE = 3
UNTRUSTED = (
    "importing runs the checkout's code, and smoke.py has no sandbox of its own: "
    "use `envbuild smoke`, or add --trust-project"
)


def _parse_seconds(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,6}", text) or int(text) == 0:
        raise argparse.ArgumentTypeError("give whole seconds, from 1 to 999999")
    return int(text)


def _parse_folder(text: str) -> str:
    if not os.path.isdir(text) or not os.access(text, os.R_OK | os.X_OK):
        raise argparse.ArgumentTypeError(f"{text} is no folder that can be read")
    return os.path.realpath(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="smoke.py",
        description="Prove this Python environment. Exits 1 if a check fails, and 3 if a main "
        "script of the project could not be tested.",
    )
    add = parser.add_argument
    add("--require-gpu", action="store_true", help="fail, instead of skipping, without a GPU")
    add(
        "--project",
        type=_parse_folder,
        metavar="DIR",
        help="also import this checkout's own modules",
    )
    add("--trust-project", action="store_true", help="run the checkout's code with your rights")
    add("--only", action="append", metavar="NAME", help="only checks with these words; repeatable")
    add("--json", type=Path, metavar="FILE", help="also write the results to this file")
    add("--timeout", type=_parse_seconds, default=300, metavar="S", help="seconds per check (300)")
    # envbuild gives these, from what it sees outside the container.
    add("--spec", type=Path, help=argparse.SUPPRESS)
    add("--machine-gpu", default="", help=argparse.SUPPRESS)
    add("--skip-gpu", default="", help=argparse.SUPPRESS)
    add("--skip-commands", default="", help=argparse.SUPPRESS)
    return parser


def _words(name: str) -> set[str]:
    return set(name.lower().replace("_", "-").split())


def _choose_checks(suite: Suite, only: list[str] | None, require_gpu: bool) -> list[ProbeCheck]:
    """Return the checks that `--only` names, with those that they depend on."""
    everything = suite.all()
    if not only:
        return everything
    chosen = {suite.torch}
    for name in only:
        words = _words(name)
        matches = [check for check in everything if words and words <= _words(check.name)]
        if not matches:
            names = ", ".join(dict.fromkeys(check.name for check in everything))
            raise ValueError(f"no check here is called {name!r}. There are: {names}")
        chosen.update(matches)
    if require_gpu or any(check.device == CUDA for check in chosen):
        chosen.add(suite.gpu)
    return [check for check in everything if check in chosen]


def _make_scratch_folder() -> Path:
    try:
        return Path(tempfile.mkdtemp(prefix="smoke-")).absolute()
    except OSError:  # a read-only root with nothing mounted at /tmp
        return Path(tempfile.mkdtemp(prefix="smoke-", dir="/dev/shm"))


def _run_checks(folder: Path, options: argparse.Namespace, scratch: Path) -> list[Row]:
    """Run the checks that the options ask for. `folder` is that of smoke.py."""
    # `envbuild smoke` brings its own probe, but holds the environment to the environment's spec.
    spec_folder = options.spec or folder
    try:
        spec = read_spec(spec_folder)
    except (ValueError, RecursionError) as error:
        fix = "Copy it again from the bundle or the image."
        raise ValueError(f"{spec_folder / SPEC_FILE} is damaged: {error}. {fix}") from error
    libraries = spec_folder / LIBRARIES
    if not libraries.is_dir():  # as in the images and bundles of envbuild's first release
        libraries = folder / LIBRARIES

    outcomes: dict[ProbeCheck, Outcome] = {}
    machine = Machine(options.machine_gpu, options.skip_gpu)
    project = None
    if options.project:
        project = ProjectChecks(options.project, spec.gpu_modules, spec.scripts)
    suite = build_suite(libraries, spec, scratch, outcomes, project, machine)
    chosen = _choose_checks(suite, options.only, options.require_gpu)
    if not options.trust_project:
        for check in suite.of_project:
            outcomes[check] = Outcome(SKIPPED, UNTRUSTED, gap=True)
    if options.skip_commands:
        for check in suite.commands:
            outcomes[check] = Outcome(SKIPPED, options.skip_commands, gap=True)
    to_run = frozenset(chosen) - set(outcomes)
    Schedule(suite, to_run, outcomes, scratch, options.timeout, options.require_gpu).run()
    return result_rows(chosen, outcomes)


def _export_project_folder(project: str | None) -> None:
    """Set ENVBUILD_PROJECT, by which an editable package finds its checkout.

    The current folder cannot serve for that, because each check runs in a folder of its own.
    """
    if project:
        os.environ["ENVBUILD_PROJECT"] = project
    elif "ENVBUILD_PROJECT" not in os.environ:
        try:
            os.environ["ENVBUILD_PROJECT"] = os.getcwd()
        except OSError:  # the current folder has been deleted
            os.environ["ENVBUILD_PROJECT"] = "/"


def main(folder: str) -> int:
    """Run the probe whose smoke.py lies in this folder, and return its exit code."""
    options = _parser().parse_args()
    stop_on_signals()
    _export_project_folder(options.project)
    # A check that crashes must not leave a core file of gigabytes.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    try:
        scratch = _make_scratch_folder()
        try:
            rows = _run_checks(Path(folder), options, scratch)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        print_table(rows)
        if options.json:
            write_json(options.json, rows)
    except (OSError, ValueError) as error:
        print(f"smoke.py: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    if any(row["status"] == FAILED for row in rows):
        return 1
    return INCOMPLETE if any(row["gap"] for row in rows) else 0
