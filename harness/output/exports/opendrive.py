"""A staging's road as OpenDRIVE 1.7, in the trace's own coordinates. It needs the `export` extra."""

from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np
from scenariogeneration import xodr

from ....scenarios.trace import Lane, Road, Trace
from .stagings import Staging

_ROAD_ID = 1
_VERGE_M = 3.0
_BESIDE_A_PEDESTRIAN_M = 1.0
_TIGHTEST_EDGE_M = 1.0  # the radius of a verge's inner edge in a bend
_SPEEDING = 1.5  # the road is long enough for an ego that goes this much faster than it should
_LINE_M = 0.15
_TRAFFIC_LIGHT, _STOP_LINE = "1000001", "294"


def light_id(number: int) -> str:
    """What the scenario calls the trace's light at this position."""
    return str(2 * number + 1)


def opendrive(staging: Staging, name: str) -> Element:
    trace, road = staging.trace, _long_enough(staging)
    plan = xodr.PlanView()
    for part in road.segments:
        shape = xodr.Arc(part.curvature, part.length_m) if part.curvature else xodr.Line(part.length_m)
        plan.add_fixed_geometry(shape, part.x, part.y, part.heading)

    # OpenDRIVE numbers lanes outwards from the line between the directions of travel.
    own = sorted((lane for lane in road.lanes if not lane.oncoming), key=lambda lane: -lane.offset_m)
    oncoming = sorted((lane for lane in road.lanes if lane.oncoming), key=lambda lane: lane.offset_m)
    centre_m = own[0].offset_m + own[0].width_m / 2
    centre = xodr.Lane(xodr.LaneType.none)
    centre.add_roadmark(xodr.RoadMark(xodr.RoadMarkType.solid, _LINE_M))
    section, walked = xodr.LaneSection(0, centre), _pedestrians_offsets(trace)
    in_town = bool(walked or oncoming)
    for side, strips, add in ((-1, own, section.add_right_lane), (1, oncoming, section.add_left_lane)):
        for lane in _driving_lanes(strips):
            add(lane)
        edge_m = side * centre_m + sum(strip.width_m for strip in strips)
        reach_m = [side * offset + _BESIDE_A_PEDESTRIAN_M - edge_m for offset in walked]
        add(_verge(road, side, edge_m, max([_VERGE_M, *reach_m]), in_town))
    lanes = xodr.Lanes()
    lanes.add_lanesection(section)
    lanes.add_laneoffset(xodr.LaneOffset(0, centre_m))

    written = xodr.Road(_ROAD_ID, plan, lanes, name=name)
    written.add_type(xodr.RoadType.town if in_town else xodr.RoadType.motorway)
    for number, light in enumerate(trace.lights):
        written.signals += _signals(number, _along(road, light.x, light.y), centre_m, own)
    network = xodr.OpenDrive(name, revMinor="7")
    network.add_road(written)
    element: Element = network.get_element()
    for signal in element.iterfind(".//signal[@country='OPENDRIVE']"):
        signal.set("country", "OpenDRIVE")  # the library writes capitals, which the schema refuses
    return element


def _long_enough(staging: Staging) -> Road:
    """Where no goal ends the run, the ego must not reach the road's end before the time is up."""
    trace, road = staging.trace, staging.trace.road
    if any(landmark.kind == "goal" for landmark in trace.landmarks):
        return road
    start_m = _along(road, trace.ego.x[0], trace.ego.y[0])
    needed_m = start_m + _SPEEDING * staging.target_speed_mps * float(trace.time_s[-1])
    lacking_m = max(needed_m - sum(segment.length_m for segment in road.segments), 0)
    *earlier, last = road.segments
    return replace(road, segments=(*earlier, replace(last, length_m=last.length_m + lacking_m)))


def _along(road: Road, x: float, y: float) -> float:
    """How far along the road a point on its reference line lies."""
    marks = np.arange(0, sum(segment.length_m for segment in road.segments), 0.5)
    xs, ys, headings = road.pose(marks)
    near = np.hypot(xs - x, ys - y).argmin()
    return float(
        marks[near] + (x - xs[near]) * np.cos(headings[near]) + (y - ys[near]) * np.sin(headings[near])
    )


def _pedestrians_offsets(trace: Trace) -> list[float]:
    """They keep to the first straight, which lies on the x axis."""
    standing = [landmark.y for landmark in trace.landmarks if landmark.kind == "pedestrian"]
    walking = [track.y[[0, -1]].tolist() for track in trace.actors if track.kind == "pedestrian"]
    return standing + [offset for ends in walking for offset in ends]


def _driving_lanes(strips: list[Lane]) -> Iterator[xodr.Lane]:
    for strip in strips:
        lane = xodr.Lane(a=strip.width_m)
        mark = xodr.RoadMarkType.solid if strip is strips[-1] else xodr.RoadMarkType.broken
        lane.add_roadmark(xodr.RoadMark(mark, _LINE_M))
        yield lane


def _verge(road: Road, side: int, edge_m: float, width_m: float, in_town: bool) -> xodr.Lane:
    """It narrows where it would fold over on the inside of a bend."""
    lane = xodr.Lane(xodr.LaneType.sidewalk if in_town else xodr.LaneType.shoulder, a=width_m)
    along_m = 0.0
    for segment in road.segments:
        if side * segment.curvature > 0:
            room_m = max(1 / abs(segment.curvature) - edge_m - _TIGHTEST_EDGE_M, 0)
            if room_m < width_m:
                lane.add_lane_width(a=room_m, soffset=along_m)
                width_m = room_m
        along_m += segment.length_m
    return lane


def _signals(number: int, along_m: float, centre_m: float, own: list[Lane]) -> list[xodr.Signal]:
    """The light at the right kerb, and its stop line."""
    width_m = sum(lane.width_m for lane in own)
    light = xodr.Signal(
        along_m,
        centre_m - width_m - 0.5,
        "OpenDRIVE",
        _TRAFFIC_LIGHT,
        id=light_id(number),
        name="traffic light",
        dynamic=xodr.Dynamic.yes,
        zOffset=2.5,
        height=0.9,
        width=0.3,
    )
    line = xodr.Signal(
        along_m,
        centre_m - width_m / 2,
        "DE",
        _STOP_LINE,
        id=str(2 * number + 2),
        name="stop line",
        zOffset=0,
        height=0.03,
        width=width_m,
    )
    return [signal.add_validity(-len(own), -1) for signal in (light, line)]
