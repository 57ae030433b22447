"""The checks of several machines, side by side."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from envbuild.core.report import Check

ByNode = Mapping[str, Sequence[Check]]
NOT_RUN = "-"


def requiring_gpus(nodes: ByNode) -> dict[str, tuple[Check, ...]]:
    """Fail the nodes that ran without a GPU. One that is out of service stays skipped."""

    def judged(check: Check) -> Check:
        if (check.name, check.status) != ("gpu", "skipped"):
            return check
        reason = f"--require-gpu, but {check.reason}"
        return check.model_copy(update={"status": "failed", "reason": reason})

    return {node: tuple(map(judged, checks)) for node, checks in nodes.items()}


def status_rows(nodes: ByNode) -> list[tuple[str, ...]]:
    """A check's name, its device, and its status on each node."""
    statuses: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for node, checks in nodes.items():
        for check in checks:
            statuses[check.name, check.device][node] = check.status
    return [
        (*check, *(found.get(node, NOT_RUN) for node in nodes)) for check, found in statuses.items()
    ]


def reasons(nodes: ByNode) -> list[str]:
    """Why checks failed or were skipped: each reason once, with all the nodes that share it."""
    names: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for node, checks in nodes.items():
        for check in (check for check in checks if check.status != "passed"):
            names[check.status, check.reason][node].append(check.name)
    lines = []
    for (status, reason), by_node in sorted(names.items(), key=lambda item: item[0][0]):
        affected = dict.fromkeys(name for each in by_node.values() for name in each)
        lines.append(f"{', '.join(by_node)}: {status} {', '.join(affected)}: {reason}")
    return lines
