"""Project the smoke test's point cloud onto the page."""

import math
from dataclasses import dataclass
from itertools import islice

from envbuild.core.report import Check

MAX_POINTS = 1024
# The camera: turned about the vertical z axis, then raised above the horizon.
_TURN = math.radians(35)
_RISE = math.radians(35)


@dataclass(frozen=True)
class Dot:
    """`x` and `y` lie within -100 and 100; `nearness` runs from 0 at the back to 1 in front."""

    x: float
    y: float
    nearness: float
    sampled: bool


@dataclass(frozen=True)
class Cloud:
    check: Check
    # From back to front, the order in which they are painted.
    dots: tuple[Dot, ...]

    @property
    def half_height(self) -> int:
        return math.ceil(max(abs(dot.y) for dot in self.dots))


def draw_cloud(check: Check) -> Cloud | None:
    """None unless the check holds a cloud. A broken environment may have put anything there."""
    try:
        sampled = set(check.data["sampled"])
        points = islice(check.data["points"], MAX_POINTS)
        seen = [_view(float(x), float(y), float(z)) for x, y, z in points]
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    if not seen or not all(math.isfinite(value) for point in seen for value in point):
        return None
    (left, right), (top, bottom), (back, front) = (
        (min(a), max(a)) for a in zip(*seen, strict=True)
    )
    scale = 200 / (max(right - left, bottom - top) or 1)
    dots = (
        Dot(
            x=round((x - (left + right) / 2) * scale, 1),
            y=round((y - (top + bottom) / 2) * scale, 1),
            nearness=(depth - back) / ((front - back) or 1),
            sampled=index in sampled,
        )
        for index, (x, y, depth) in enumerate(seen)
    )
    return Cloud(check, tuple(sorted(dots, key=lambda dot: dot.nearness)))


def _view(x: float, y: float, z: float) -> tuple[float, float, float]:
    """Rightwards, downwards and towards the viewer."""
    across = x * math.cos(_TURN) - y * math.sin(_TURN)
    away = x * math.sin(_TURN) + y * math.cos(_TURN)
    up = z * math.cos(_RISE) + away * math.sin(_RISE)
    return across, -up, z * math.sin(_RISE) - away * math.cos(_RISE)
