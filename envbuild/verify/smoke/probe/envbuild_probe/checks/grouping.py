"""Neighbourhoods, and the gradients that flow back through them in training."""

from __future__ import annotations

import random
from typing import Any, Callable

from ..model import expect_close

CLOUDS, POINTS, CHANNELS, CENTRES = 2, 40, 3, 10


def verify_selection(
    name: str, select: Callable[[Any, Any], Any], width: int, device: str, *, summed: bool = False
) -> None:
    """`select(features (B, C, N), indices (B, M, width))` picks, or sums, features by index."""
    import torch

    source = random.Random(0)
    clouds, channels = range(CLOUDS), range(CHANNELS)
    values = [[[source.random() for _ in range(POINTS)] for _ in channels] for _ in clouds]
    # Few enough points that some are picked twice, so their gradients must add up.
    picks = [[source.choices(range(0, POINTS, 5), k=width) for _ in range(CENTRES)] for _ in clouds]
    features = torch.tensor(values, device=device, requires_grad=True)
    result = select(features, torch.tensor(picks, dtype=torch.int32, device=device))

    def picked(row: list[float], group: list[int]) -> list[float]:
        return [sum(row[i] for i in group)] if summed else [row[i] for i in group]

    wanted = [[[picked(row, group) for group in picks[b]] for row in values[b]] for b in clouds]
    expect_close(name, result, wanted)

    slopes = [[[[source.random() for _ in g] for g in row] for row in cloud] for cloud in wanted]
    result.backward(torch.tensor(slopes, device=device))
    gradient = [[[0.0] * POINTS for _ in channels] for _ in clouds]
    for b in clouds:
        for c in channels:
            for group, slope in zip(picks[b], slopes[b][c]):
                for slot, index in enumerate(group):
                    gradient[b][c][index] += slope[0 if summed else slot]
    expect_close(f"{name}'s gradient", features.grad, gradient)
