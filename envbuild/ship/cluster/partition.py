"""What Slurm says of a partition's nodes."""

import math
import os
import re
from dataclasses import dataclass

from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.processes import run_program

# As sinfo shortens them. A node that is only busy or asleep will take a job in time.
_OUT_OF_SERVICE = re.compile(r"(down|drain|drng|fail|futr|inval|maint|unk).*|.*\*")
_TIME_LIMIT = re.compile(r"(?:(?:(\d+)-)?(\d+):)?(\d+):\d+")


@dataclass(frozen=True)
class SlurmNode:
    """A Slurm node, as a member of one partition."""

    name: str
    partition: str
    state: str
    cpus: int
    megabytes: int
    has_gpu: bool
    # The longest job that the partition takes.
    minutes: float

    @property
    def in_service(self) -> bool:
        return not _OUT_OF_SERVICE.fullmatch(self.state)


def ask_slurm(*argv: str) -> list[list[str]]:
    """Run a Slurm command, and return the lines of its output, split at each `|`."""
    # Settings such as SQUEUE_PARTITION would hide the very jobs that are asked for.
    prefixes = ("SQUEUE_", "SINFO_", "SCANCEL_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
    try:
        result = run_program(argv, env=env)
    except FileNotFoundError:
        fix = "Run this on a cluster's login node, or leave out --slurm."
        raise EnvbuildError(f"Slurm's {argv[0]} is not installed", fix) from None
    if result.returncode:
        raise EnvbuildError(f"{argv[0]} failed: {result.stderr.strip()}", "Check `scontrol ping`.")
    return [line.split("|") for line in result.stdout.splitlines() if "|" in line]


def partition_nodes(partition: str | None) -> list[SlurmNode]:
    """Return the nodes of that partition, or by default of the one that sbatch would use."""
    wanted = partition or os.environ.get("SBATCH_PARTITION")
    rows = ask_slurm("sinfo", "--all", "--noheader", "--Node", "--format=%P|%N|%t|%c|%m|%G|%l|%a")
    # The first field is the partition. sinfo puts a star after the default one.
    if wanted:
        chosen = [row for row in rows if row[0].rstrip("*") == wanted]
    else:
        chosen = [row for row in rows if "*" in row[0]]
    if not chosen:
        names = ", ".join(sorted({row[0].rstrip("*") for row in rows}))
        cause = f"Slurm has no partition {wanted!r}" if wanted else "Slurm has no default partition"
        raise InputError(cause, f"Give --partition one of: {names}.")
    nodes = [_parse_node(row) for row in chosen]
    if not any(node.in_service for node in nodes):
        cause = f"no node of the partition {nodes[0].partition} is in service"
        raise EnvbuildError(cause, "See `sinfo -R`, or give another --partition.")
    return nodes


def _parse_node(row: list[str]) -> SlurmNode:
    """Parse one line of sinfo's output."""
    partition, name, state, cpus, memory, resources, time_limit, availability = row
    if availability != "up":
        state = f"down with its partition ({availability})"
    return SlurmNode(
        name=name,
        partition=partition.rstrip("*"),
        state=state,
        cpus=int(cpus.rstrip("+")),
        megabytes=int(memory.rstrip("+")),
        has_gpu=any(re.match(r"gpu\b", resource) for resource in resources.split(",")),
        minutes=_parse_minutes(time_limit),
    )


def _parse_minutes(limit: str) -> float:
    """Parse a time limit such as 2-12:00:00. Anything else, such as `infinite`, is no limit."""
    parts = _TIME_LIMIT.fullmatch(limit)
    if not parts:
        return math.inf
    days, hours, minutes = (int(part or 0) for part in parts.groups())
    return (days * 24 + hours) * 60 + minutes
