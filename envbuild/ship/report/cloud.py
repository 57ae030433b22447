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
    """A dot is one point on the page.

    `x` and `y` lie within -100 and 100. `nearness` runs from 0 at the back to 1 in front.
    """

    x: float
    y: float
    nearness: float
    sampled: bool


@dataclass(frozen=True)
class Cloud:
    """The picture of a point cloud, with the check that computed it."""

    check: Check
    # From back to front, the order in which they are painted.
    dots: tuple[Dot, ...]

    @property
    def half_height(self) -> int:
        return math.ceil(max(abs(dot.y) for dot in self.dots))


def draw_cloud(check: Check) -> Cloud | None:
    """Return the picture of a check's point cloud, or None if it holds none.

    The data is not trusted: a broken environment may have put anything there.
    """
    try:
        sampled = set(check.data["sampled"])
        points = islice(check.data["points"], MAX_POINTS)
        projected = [_project(float(x), float(y), float(z)) for x, y, z in points]
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    if not projected:
        return None
    xs, ys, depths = zip(*projected, strict=True)
    if not all(math.isfinite(value) for value in (*xs, *ys, *depths)):
        return None

    left, right = min(xs), max(xs)
    top, bottom = min(ys), max(ys)
    back, front = min(depths), max(depths)
    scale = 200 / (max(right - left, bottom - top) or 1)
    dots = []
    for index, (x, y, depth) in enumerate(projected):
        dot = Dot(
            x=round((x - (left + right) / 2) * scale, 1),
            y=round((y - (top + bottom) / 2) * scale, 1),
            nearness=(depth - back) / ((front - back) or 1),
            sampled=index in sampled,
        )
        dots.append(dot)
    return Cloud(check, tuple(sorted(dots, key=lambda dot: dot.nearness)))


def _project(x: float, y: float, z: float) -> tuple[float, float, float]:
    """Return how far the camera sees a point to the right, downwards and towards itself."""
    across = x * math.cos(_TURN) - y * math.sin(_TURN)
    away = x * math.sin(_TURN) + y * math.cos(_TURN)
    up = z * math.cos(_RISE) + away * math.sin(_RISE)
    return across, -up, z * math.sin(_RISE) - away * math.cos(_RISE)
