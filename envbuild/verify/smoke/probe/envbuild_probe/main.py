"""The command line: choose checks, run them, print a table."""

from __future__ import annotations

import argparse
import json
import os
import re
import resource
import shutil
import sys
import tempfile
import textwrap
from collections import Counter
from pathlib import Path
from typing import Any

from .checks.gpu import Machine
from .isolate import stop_on_signals
from .model import CUDA, FAILED, PASSED, SKIPPED, Outcome, ProbeCheck
from .project.checks import ProjectChecks
from .project.problems import ImportProblem
from .schedule import Run
from .spec import LIBRARIES, SPEC_FILE, read_spec
from .suite import Suite, suite

RESULTS_FORMAT = 1
# The exit code when nothing failed, but a main script could not be tested.
INCOMPLETE = 3
UNTRUSTED = (
    "importing runs the checkout's code, and smoke.py has no sandbox of its own: "
    "use `envbuild smoke`, or add --trust-project"
)


def _seconds(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,6}", text) or int(text) == 0:
        raise argparse.ArgumentTypeError("give whole seconds, from 1 to 999999")
    return int(text)


def _folder(text: str) -> str:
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
    add("--project", type=_folder, metavar="DIR", help="also import this checkout's own modules")
    add("--trust-project", action="store_true", help="run the checkout's code with your rights")
    add("--only", action="append", metavar="NAME", help="only checks with these words; repeatable")
    add("--json", type=Path, metavar="FILE", help="also write the results to this file")
    add("--timeout", type=_seconds, default=300, metavar="S", help="seconds per check (300)")
    # envbuild gives these, from what it sees outside the container.
    add("--spec", type=Path, help=argparse.SUPPRESS)
    add("--machine-gpu", default="", help=argparse.SUPPRESS)
    add("--skip-gpu", default="", help=argparse.SUPPRESS)
    add("--skip-commands", default="", help=argparse.SUPPRESS)
    return parser


def _words(name: str) -> set[str]:
    return set(name.lower().replace("_", "-").split())


def _choose(checks: Suite, only: list[str] | None, require_gpu: bool) -> list[ProbeCheck]:
    everything = checks.all()
    chosen = {checks.torch} if only else set(everything)
    for name in only or ():
        words = _words(name)
        matches = [check for check in everything if words and words <= _words(check.name)]
        if not matches:
            names = ", ".join(dict.fromkeys(check.name for check in everything))
            raise ValueError(f"no check here is called {name!r}. There are: {names}")
        chosen.update(matches)
    if require_gpu or any(check.device == CUDA for check in chosen):
        chosen.add(checks.gpu)
    return [check for check in everything if check in chosen]


def _encodable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _encodable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_encodable, value))
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def _rows(chosen: list[ProbeCheck], outcomes: dict[ProbeCheck, Outcome]) -> list[dict[str, Any]]:
    rows = [
        {"name": check.name, "device": check.device, **vars(outcomes[check])} for check in chosen
    ]
    for row in rows:
        row["seconds"] = round(row["seconds"], 3)
        # A path that is not UTF-8 would make the JSON unreadable.
        row.update(_encodable(row))
    for row in [row for row in rows if "sampled" in row["data"]][1:]:
        row["data"] = {}  # the report draws only one sample
    return rows


def _table(rows: list[dict[str, Any]]) -> str:
    width = max(len(row["name"]) for row in rows)
    lines = [f"{'check':{width}}  device  status   seconds  reason"]
    for row in rows:
        cells = f"{row['name']:{width}}  {row['device']:6}  {row['status']:7}"
        seconds = f"{row['seconds']:.2f}" if row["seconds"] else ""
        lines.append(f"{cells}  {seconds:>7}  {row['reason']}".rstrip())
    for row in rows:
        if "output" in row["data"]:
            lines += ["", f"{row['name']} on {row['device']} printed:"]
            lines.append(textwrap.indent(row["data"]["output"], "    "))
        for fields in row["data"].get("optional", ()):
            kind = "warning" if fields["status"] == FAILED else "note"
            lines += ["", f"{kind}: an optional part: {ImportProblem(**fields)}"]
    counts = Counter(row["status"] for row in rows)
    summary = ", ".join(f"{counts[status]} {status}" for status in (PASSED, FAILED, SKIPPED))
    untested = [row["name"] for row in rows if row["gap"]]
    if untested:
        summary += f"\nincomplete: could not test {', '.join(untested)}"
    return "\n".join([*lines, "", summary])


def _scratch() -> Path:
    try:
        return Path(tempfile.mkdtemp(prefix="smoke-")).absolute()
    except OSError:  # a read-only root with nothing mounted at /tmp
        return Path(tempfile.mkdtemp(prefix="smoke-", dir="/dev/shm"))


def _untested(reason: str) -> Outcome:
    return Outcome(SKIPPED, reason, gap=True)


def _probe(folder: Path, options: argparse.Namespace, scratch: Path) -> list[dict[str, Any]]:
    # `envbuild smoke` brings its own probe, and holds the environment to what that promises.
    promises = options.spec or folder
    try:
        spec = read_spec(promises)
    except (ValueError, RecursionError) as error:
        fix = "Copy it again from the bundle or the image."
        raise ValueError(f"{promises / SPEC_FILE} is damaged: {error}. {fix}") from error
    outcomes: dict[ProbeCheck, Outcome] = {}
    machine = Machine(options.machine_gpu, options.skip_gpu)
    # The outputs of envbuild's first release have no checks of their own for libraries.
    libraries = promises / LIBRARIES if (promises / LIBRARIES).is_dir() else folder / LIBRARIES
    project = ProjectChecks(options.project, spec.gpu_modules) if options.project else None
    checks = suite(libraries, spec, scratch, outcomes, project, machine)
    chosen = _choose(checks, options.only, options.require_gpu)
    if not options.trust_project:
        outcomes.update({check: _untested(UNTRUSTED) for check in checks.of_project})
    if options.skip_commands:
        outcomes.update({check: _untested(options.skip_commands) for check in checks.commands})
    Run(
        checks,
        frozenset(chosen) - set(outcomes),
        outcomes,
        scratch,
        options.timeout,
        options.require_gpu,
    ).everything()
    return _rows(chosen, outcomes)


def _write_json(path: Path, rows: list[dict[str, Any]]) -> None:
    text = json.dumps({"format": RESULTS_FORMAT, "checks": rows}) + "\n"
    if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
        path.write_text(text)
        return
    draft = path.with_name(f".{path.name}.partial")
    try:
        draft.write_text(text)
        draft.replace(path)
    except OSError as error:
        if draft.exists():
            draft.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from error


def main(folder: str) -> int:
    options = _parser().parse_args()
    stop_on_signals()
    if options.project:
        os.environ["ENVBUILD_PROJECT"] = options.project
    # Checks run in folders of their own, and an editable package looks for its checkout.
    os.environ.setdefault(
        "ENVBUILD_PROJECT", os.path.realpath(".") if os.path.exists("..") else "/"
    )
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    try:
        scratch = _scratch()
        try:
            rows = _probe(Path(folder), options, scratch)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        encoding = sys.stdout.encoding
        print(_table(rows).encode(encoding, "backslashreplace").decode(encoding), flush=True)
        if options.json:
            _write_json(options.json, rows)
    except (OSError, ValueError) as error:
        print(f"smoke.py: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    if any(row["status"] == FAILED for row in rows):
        return 1
    return INCOMPLETE if any(row["gap"] for row in rows) else 0
