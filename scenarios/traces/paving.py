"""Road surfaces and painted lines as polygons, from the lines that bound them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from ..trace import Paving, PavingKind
from ..variables import Flags, Floats

LINE_M = 0.16
_DASH_M, _DASH_EVERY_M = 3.0, 9.0
#: Pieces are short, so that those far from a run can be left out.
_LONGEST_PIECE_M = 60.0
_SEEN_FROM_M, _PATH_STEP_M = 100.0, 20.0
_HAIR_M = 0.02


class Course:
    """A line to lay strips along. `along` is the distance from its start, and offsets are to its left."""

    def __init__(self, along: Floats, points: Floats, normals: Floats) -> None:
        self.along, self.points, self.normals = along, points, normals

    @classmethod
    def through(cls, points: Floats) -> "Course":
        """A polyline without repeated points. Its strips keep their width round a corner."""
        steps = np.diff(points, axis=0)
        lengths = np.hypot(*steps.T)
        left = steps[:, ::-1] * (-1, 1) / lengths[:, np.newaxis]
        before, after = np.vstack([left[:1], left]), np.vstack([left, left[-1:]])
        mitres = (before + after) / np.maximum(1 + (before * after).sum(axis=1, keepdims=True), 0.5)
        return cls(np.concatenate([[0.0], np.cumsum(lengths)]), points, mitres)

    def at(self, along: Floats, offset: Floats | float = 0.0) -> Floats:
        x, y, left_x, left_y = (np.interp(along, self.along, c) for c in (*self.points.T, *self.normals.T))
        return np.column_stack([x + offset * left_x, y + offset * left_y])

    def stations(self, start: float, end: float) -> Floats:
        return np.concatenate([[start], self.along[(self.along > start) & (self.along < end)], [end]])


def strip(
    kind: PavingKind, along: Floats, right: Floats, left: Floats, dashed: bool = False
) -> Iterator[Paving]:
    """What lies between two edges, each of which has a point for every distance in `along`."""
    start, end = along[0], along[-1]
    if dashed:
        firsts = np.arange(start - start % _DASH_EVERY_M, end, _DASH_EVERY_M)
        spans = [(max(at, start), min(at + _DASH_M, end)) for at in firsts if at + _DASH_M > start]
    else:
        spans = list(pairwise(np.linspace(start, end, int((end - start) // _LONGEST_PIECE_M) + 2)))
    edges = np.hstack([right, left]).T
    for first, last in (span for span in spans if span[1] - span[0] > _HAIR_M / 10):
        inside = slice(*np.searchsorted(along, (first + 1e-6, last - 1e-6)))
        near = slice(max(inside.start - 1, 0), inside.stop + 1)
        at = np.concatenate([[first], along[inside], [last]])
        corners = np.column_stack([np.interp(at, along[near], edge[near]) for edge in edges])
        corners = _thinned(at, corners)
        outline = np.concatenate([corners[:, :2], corners[::-1, 2:]])
        x, y = (outline - outline[0]).T
        # All run anticlockwise: where two of opposite sense overlap, a browser leaves a hole.
        if area := x[:-1] @ y[1:] - x[1:] @ y[:-1]:
            yield Paving(kind, outline if area > 0 else outline[::-1])


def _thinned(at: Floats, corners: Floats) -> Floats:
    """As few of the corners as keep the edges within a hair of where they are."""
    for count in (2, 4, 8, 16, 32):
        if count >= len(at):
            break
        kept = np.linspace(0, len(at) - 1, count).astype(int)
        if all(np.abs(np.interp(at, at[kept], edge[kept]) - edge).max() < _HAIR_M for edge in corners.T):
            return corners[kept]
    return corners


def painted(
    kind: PavingKind, course: Course, along: Floats, offset: Floats | float, dashed: bool
) -> Iterator[Paving]:
    right, left = (course.at(along, offset + side * LINE_M / 2) for side in (-1, 1))
    return strip(kind, along, right, left, dashed)


def along_polyline(points: Floats, lanes: int, width_m: float) -> Iterator[Paving]:
    """A road whose middle is the polyline."""
    course = Course.through(points)
    along = course.along
    yield from strip("road", along, course.at(along, -width_m / 2), course.at(along, width_m / 2))
    for number, offset in enumerate(np.linspace(-width_m / 2, width_m / 2, lanes + 1)):
        yield from painted("white_line", course, along, offset, dashed=0 < number < lanes)


def bounds_of(outlines: Sequence[Floats]) -> Floats:
    """For each, a row with the least x and y, and the greatest."""
    return np.array([[*outline.min(axis=0), *outline.max(axis=0)] for outline in outlines]).reshape(-1, 4)


def in_sight(bounds: Floats, path: Floats) -> Flags:
    """Which of the boxes lie near a point of the path."""
    seen = np.zeros(len(bounds), dtype=bool)
    points = np.unique((path[np.isfinite(path).all(axis=1)] / _PATH_STEP_M).round(), axis=0) * _PATH_STEP_M
    # Most of a long road is far from the whole path, and need not be held against each point.
    low, high = points.min(axis=0, initial=np.inf), points.max(axis=0, initial=-np.inf)
    near = np.flatnonzero(_is_near(bounds, low, high))
    for point in points:
        seen[near] |= _is_near(bounds[near], point, point)
    return seen


def _is_near(bounds: Floats, low: Floats, high: Floats) -> Flags:
    return np.maximum(bounds[:, :2] - high, low - bounds[:, 2:]).max(axis=1) < _SEEN_FROM_M
