"""Follow dependencies."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def reachable(roots: Iterable[Node], needs: Mapping[Node, Iterable[Node]]) -> set[Node]:
    """Return the roots, and everything that they need directly or through others."""
    reached: set[Node] = set()
    waiting = list(roots)
    while waiting:
        node = waiting.pop()
        if node not in reached:
            reached.add(node)
            waiting.extend(needs.get(node, ()))
    return reached
