"""An OpenDRIVE file's roads as seen from above: lanes, junctions and painted lines. Heights are left out."""

import gzip
import io
import math
import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np
from numpy.polynomial.polynomial import polyder, polyval

from .. import limits
from ..errors import InputError
from ..io.text import decode, read_bytes
from ..trace import Paving, PavingKind
from ..variables import Floats
from .paving import LINE_M, Course, bounds_of, in_sight, painted, strip

_STEP_M = 1.0
_FINER = 8  # a curve is integrated in steps this much finer
#: Lanes of other types are driven on.
_SURFACES: dict[str, PavingKind | None] = {
    **dict.fromkeys(("shoulder", "stop", "parking", "restricted", "biking", "tram", "rail"), "shoulder"),
    **dict.fromkeys(("sidewalk", "walking", "curb", "border", "median"), "sidewalk"),
    "none": None,
}


def paving_near(path: Path, route: Floats) -> tuple[Paving, ...]:
    """What can be seen from the points of `route`. The file is read again only once it has changed."""
    stamp = (found.st_mtime_ns, found.st_size) if path.is_file() and (found := path.stat()) else None
    roads, bounds = _roads(path, stamp)
    if isinstance(roads, str):
        raise InputError(roads)
    try:
        near = [roads[number].pieces for number in np.flatnonzero(in_sight(bounds, route))]
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    pieces = [piece for some, _ in near for piece in some]
    seen = in_sight(np.vstack([np.empty((0, 4)), *(boxes for _, boxes in near)]), route)
    return tuple(pieces[number] for number in np.flatnonzero(seen))


@lru_cache(maxsize=4)
def _roads(path: Path, _stamp: object) -> tuple[list["_MapRoad"] | str, Floats]:
    """Or what is wrong with the file, which is worth remembering too."""
    try:
        root = _document(path)
        elements = root.findall("{*}road")
        if not root.tag.endswith("OpenDRIVE") or not elements:
            raise ValueError("has no OpenDRIVE road. Name an .xodr file.")
        length_m = sum(
            abs(_number(piece, "length")) for piece in root.iterfind("{*}road/{*}planView/{*}geometry")
        )
        limits.check_count(round(length_m / 1000), limits.ROAD_KM, "km of road", path, "Cut a part out.")
        roads = [_MapRoad(element) for element in elements]
    except InputError as error:
        return str(error), np.empty((0, 4))
    except ValueError as error:
        return f"{path}: {error}", np.empty((0, 4))
    return roads, bounds_of([road.course.points for road in roads])


def _document(path: Path) -> Element:
    data = read_bytes(path, limits.MAP_BYTES)
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limits.MAP_BYTES + 1)
            limits.check_count(len(data), limits.MAP_BYTES, "bytes", path, "Cut a part out.")
        text = decode(data, path).strip()
        if "<!ENTITY" in text:
            raise ValueError("declares XML entities, which are not expanded. Write them out.")
        return fromstring(text)
    except (ParseError, OSError, EOFError, zlib.error) as error:
        raise ValueError(f"is not valid XML ({error}). Check that it is whole.") from None


class _MapRoad:
    """Its lanes are laid only when a run comes near, since a town has thousands."""

    def __init__(self, element: Element) -> None:
        self._element = element
        pieces = [_geometry(piece) for piece in element.iterfind("{*}planView/{*}geometry")]
        if not pieces:
            raise ValueError(f"road {element.get('id')} has no <geometry>. Export the map again.")
        along, x, y, heading = np.hstack(sorted(pieces, key=lambda piece: piece[0, 0]))
        normals = np.column_stack([-np.sin(heading), np.cos(heading)])
        self.course = Course(np.maximum.accumulate(along), np.column_stack([x, y]), normals)

    @cached_property
    def pieces(self) -> tuple[list[Paving], Floats]:
        """With their bounds."""
        sections = sorted(self._element.iterfind("{*}lanes/{*}laneSection"), key=lambda s: _number(s, "s"))
        starts = np.clip(
            [*(_number(section, "s") for section in sections), math.inf], *self.course.along[[0, -1]]
        )
        pieces = [
            piece
            for section, (start, end) in zip(sections, pairwise(starts), strict=True)
            if end > start
            for piece in self._section(section, self.course.stations(start, end))
        ]
        return pieces, bounds_of([piece.outline for piece in pieces])

    def _section(self, section: Element, along: Floats) -> Iterator[Paving]:
        centre = _cubics(self._element.findall("{*}lanes/{*}laneOffset"), "s", along)
        for lane in section.iterfind("{*}center/{*}lane"):
            yield from self._marks(lane, along, centre, -1)
        for side, sign in (("left", 1), ("right", -1)):
            lanes = sorted(
                section.iterfind(f"{{*}}{side}/{{*}}lane"), key=lambda lane: abs(_number(lane, "id"))
            )
            edge = centre
            for kind, alike in groupby(lanes, key=_surface):
                inner = edge
                for lane in alike:
                    if (widths := lane.findall("{*}width")) or not (borders := lane.findall("{*}border")):
                        edge = edge + sign * _cubics(widths, "sOffset", along - along[0])
                    else:
                        edge = _cubics(borders, "sOffset", along - along[0])
                    yield from self._marks(lane, along, edge, sign)
                if kind:
                    yield from strip(kind, along, self.course.at(along, inner), self.course.at(along, edge))

    def _marks(self, lane: Element, along: Floats, edge: Floats, outwards: int) -> Iterator[Paving]:
        marks = lane.findall("{*}roadMark")
        starts = np.clip(
            [*(along[0] + _number(mark, "sOffset", 0.0) for mark in marks), math.inf], *along[[0, -1]]
        )
        for mark, (start, end) in zip(marks, pairwise(starts), strict=True):
            lines = [word for word in mark.get("type", "").split() if word in ("solid", "broken")]
            kind: PavingKind = "yellow_line" if mark.get("color") == "yellow" else "white_line"
            for place, line in enumerate(lines if end > start else ()):
                at = self.course.stations(start, end)
                offset = np.interp(at, along, edge) + outwards * (2 * place + 1 - len(lines)) * LINE_M
                yield from painted(kind, self.course, at, offset, dashed=line == "broken")


def _surface(lane: Element) -> PavingKind | None:
    return _SURFACES.get(lane.get("type", ""), "road")


def _geometry(piece: Element) -> Floats:
    """Rows of the distance along the road, x, y and heading."""
    start, x, y, heading, length = (_number(piece, name) for name in ("s", "x", "y", "hdg", "length"))
    into = np.linspace(0, length, max(math.ceil(length / _STEP_M), 1) * _FINER + 1)
    shapes = {child.tag.rpartition("}")[2]: child for child in piece}
    if shapes.keys() & {"poly3", "paramPoly3"}:
        position, turn = _cubic_curve(shapes, into)
    else:
        first, last = _curvatures(shapes)
        turn = first * into + (last - first) * into**2 / (2 * length or 1.0)
        steps = np.diff(into) * np.exp(0.5j * (turn[1:] + turn[:-1]))
        position = np.concatenate([[0], np.cumsum(steps)])
    position = x + 1j * y + position * np.exp(1j * heading)
    return np.array([start + into, position.real, position.imag, heading + turn])[:, ::_FINER]


def _curvatures(shapes: dict[str, Element]) -> tuple[float, float]:
    if "spiral" in shapes:
        return _number(shapes["spiral"], "curvStart"), _number(shapes["spiral"], "curvEnd")
    if "arc" in shapes:
        return (_number(shapes["arc"], "curvature"),) * 2
    if "line" in shapes:
        return 0.0, 0.0
    raise ValueError("has a <geometry> that is no line, arc, spiral, poly3 or paramPoly3. Export it again.")


def _cubic_curve(shapes: dict[str, Element], into: Floats) -> tuple[Any, Any]:
    """Positions, as complex numbers, and headings at distances along it. Its parameter does not run evenly."""
    if "poly3" in shapes:
        terms = [complex(name == "b", _number(shapes["poly3"], name)) for name in "abcd"]
        parameter = into
    else:
        curve = shapes["paramPoly3"]
        terms = [complex(_number(curve, f"{name}U"), _number(curve, f"{name}V")) for name in "abcd"]
        parameter = into if curve.get("pRange") == "arcLength" else np.linspace(0, 1, len(into))
    travelled = np.concatenate([[0], np.cumsum(np.abs(np.diff(polyval(parameter, terms))))])
    wanted = into if "poly3" in shapes else np.linspace(0, travelled[-1], len(into))
    parameter = np.interp(wanted, travelled, parameter)
    return polyval(parameter, terms), np.angle(polyval(parameter, polyder(terms)))


def _cubics(records: Sequence[Element], start: str, along: Floats) -> Floats:
    """Each record holds from its start until the next. Before the first there is nothing."""
    table = np.array(
        sorted(([_number(r, name, 0.0) for name in (start, *"abcd")] for r in records), key=lambda r: r[0])
    )
    if not len(table):
        return np.zeros(len(along))
    # A record that starts at the last station belongs to the next section, and may jump.
    which = np.searchsorted(table[:, 0], np.minimum(along + 1e-6, along[-1] - 1e-6), side="right") - 1
    first, a, b, c, d = table[which].T
    into = along - first
    return np.where(which >= 0, a + into * (b + into * (c + into * d)), 0.0)


def _number(element: Element, name: str, default: float = math.nan) -> float:
    try:
        number = float(element.get(name, default))
    except ValueError:
        number = math.nan
    if not abs(number) < 1e30:
        tag = element.tag.rpartition("}")[2]
        raise ValueError(f"a <{tag}> has {name}={element.get(name)!r:.40}, which is no number. Correct it.")
    return number
