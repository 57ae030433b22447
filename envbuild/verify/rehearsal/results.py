"""Hold what a rehearsal showed as typed values. They travel in the `data` of its check."""

from typing import Literal

from envbuild.core.report import Check, Record

PREFIX = "rehearsal "

# How far a command got, in order. At "imports" it had not got past them.
Stage = Literal["imports", "started", "model built", "trained a step"]
# What it ran on. "CPU" is for a torch that is too old for the fake GPU, or that was never imported.
Hardware = Literal["GPU", "fake GPU", "CPU"]
Ending = Literal[
    "finished",
    "enough steps",
    "time limit",
    "kernel",
    "needs GPU",
    "needs data",
    "missed",
    "other framework",
    "left out",
    "error",
]


class Missed(Record):
    """This is something that a command asked for, and that the environment lacks."""

    kind: Literal["module", "program", "library", "download"]
    # A dotted module, a program, a soname or an address.
    name: str
    # FILE:LINE of the project, or else the command.
    needed_by: str
    # Where a download was to be saved, if that is known: from the project's root if it lies there.
    destination: str = ""


class Rehearsed(Record):
    """This is how one command's rehearsal went."""

    command: str
    # The line of the README that it comes from. Empty for the user's own command.
    source: str = ""
    stage: Stage
    ending: Ending
    on: Hardware
    steps: int = 0
    # The CUDA kernel at which the fake GPU stopped.
    kernel: str = ""
    missed: tuple[Missed, ...] = ()


def is_rehearsal(check: Check) -> bool:
    """Return whether the check is a command's rehearsal, even one that could not start."""
    return check.name.startswith(PREFIX)


def rehearsed_by(check: Check) -> Rehearsed | None:
    """Return how the check's command went, or None if it is no rehearsal or did not start."""
    if not is_rehearsal(check) or "rehearsal" not in check.data:
        return None
    return Rehearsed.model_validate(check.data["rehearsal"])


def missed_by(check: Check) -> tuple[Missed, ...]:
    """Return what a rehearsal missed. Any other check gives nothing."""
    rehearsed = rehearsed_by(check)
    return rehearsed.missed if rehearsed else ()
