"""Put the smoke tests of several machines side by side."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from envbuild.core.report import Check

# The checks of each machine, by its name.
ByNode = Mapping[str, Sequence[Check]]
NOT_RUN = "-"


def requiring_gpus(nodes: ByNode) -> dict[str, tuple[Check, ...]]:
    """Fail the nodes that ran without a GPU. One that is out of service stays skipped."""
    return {node: tuple(map(_requiring_gpu, checks)) for node, checks in nodes.items()}


def _requiring_gpu(check: Check) -> Check:
    if check.name != "gpu" or check.status != "skipped":
        return check
    reason = f"--require-gpu, but {check.reason}"
    return check.model_copy(update={"status": "failed", "reason": reason})


def status_rows(nodes: ByNode) -> list[tuple[str, ...]]:
    """Return a row for each check: its name, its device, and its status on each node."""
    statuses: dict[tuple[str, str], dict[str, str]] = {}
    for node, checks in nodes.items():
        for check in checks:
            by_node = statuses.setdefault((check.name, check.device), dict.fromkeys(nodes, NOT_RUN))
            by_node[node] = check.status
    return [(name, device, *by_node.values()) for (name, device), by_node in statuses.items()]


def reasons(nodes: ByNode) -> list[str]:
    """Say why checks failed or were skipped: each reason once, with all the nodes that share it."""
    lines = []
    for status in ("failed", "skipped"):
        nodes_by_reason: dict[str, list[str]] = defaultdict(list)
        names_by_reason: dict[str, list[str]] = defaultdict(list)
        for node, checks in nodes.items():
            for check in checks:
                if check.status == status:
                    nodes_by_reason[check.reason].append(node)
                    names_by_reason[check.reason].append(check.name)
        for reason, names in names_by_reason.items():
            lines.append(f"{_listed(nodes_by_reason[reason])}: {status} {_listed(names)}: {reason}")
    return lines


def _listed(names: list[str]) -> str:
    """Join names with commas, each only once."""
    return ", ".join(dict.fromkeys(names))
