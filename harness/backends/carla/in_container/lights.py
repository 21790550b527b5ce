"""Stop lines, and when a red light counts as run. The rule is Pylot's, so that both backends mean the same."""

import math
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

import carla

from .route import Route

_STEP_M, _FARTHEST_JUNCTION_M = 0.5, 30.0
_HALF_LINE_IN_LANES, _NEAR_THE_BOX_M = 0.4, 10.0
_TAIL_FROM_IN_HALF_LENGTHS, _TAIL_BEYOND_BUMPER_M = 0.8, 1.0
_OFF_ROUTE_M = 5.5


class StopLine(NamedTuple):
    light: Any
    lane: Any  # the waypoint in the line's middle
    box: Any  # the middle of the light's trigger box


class Lights:
    def __init__(self, lights: Sequence[Any], town: Any, half_length_m: float) -> None:
        self._town, self._half_length_m = town, half_length_m
        self._lines = [line for light in lights for line in _stop_lines(light)]
        self._tail_before: Optional[Tuple[Any, Any]] = None
        self._last_run: Optional[int] = None

    def along(self, route: Route) -> List[Tuple[float, Any]]:
        """Each light that guards the route, after how far along its line lies."""
        found: Dict[int, Tuple[float, Any]] = {}
        for line in self._lines:
            at = line.lane.transform
            place = route.place(at.location.x, at.location.y)
            same_way = math.cos(math.radians(at.rotation.yaw) - place.heading) > 0.9
            if same_way and 0 < place.along < route.length_m and abs(place.left) < _OFF_ROUTE_M:
                found[line.light.id] = (place.along, line.light)
        return sorted(found.values(), key=lambda entry: entry[0])

    def is_run(self, pose: Any) -> bool:
        """Whether the ego's tail crosses a line at red in this step. One light does not count twice in a row."""
        behind = (
            _TAIL_FROM_IN_HALF_LENGTHS * self._half_length_m,
            self._half_length_m + _TAIL_BEYOND_BUMPER_M,
        )
        tail = (_behind(pose, behind[0]), _behind(pose, behind[1]))
        before, self._tail_before = self._tail_before or tail, tail
        for line in self._lines:
            if line.box.distance(pose.location) > _NEAR_THE_BOX_M or line.light.id == self._last_run:
                continue
            # A fast car's tail may be before the line in one step and wholly past it in the next.
            end = before[1] if _offsets(line, before[0])[0] < 0 <= _offsets(line, tail[1])[0] else tail[1]
            if str(line.light.state) == "Red" and self._crosses(line, tail[0], end):
                self._last_run = line.light.id
                return True
        return False

    def _crosses(self, line: StopLine, start: Any, end: Any) -> bool:
        """Only a car that faces the lane's way has its tail's start past the line and its end before it."""
        (start_past, start_aside), (end_past, end_aside) = _offsets(line, start), _offsets(line, end)
        if not end_past < 0 <= start_past:
            return False
        aside = end_aside + (start_aside - end_aside) * end_past / (end_past - start_past)
        under = self._town.get_waypoint(end)
        on_the_lane = (under.road_id, under.lane_id) == (line.lane.road_id, line.lane.lane_id)
        return on_the_lane and abs(aside) <= _HALF_LINE_IN_LANES * line.lane.lane_width


def _stop_lines(light: Any) -> Iterator[StopLine]:
    """CARLA's stop waypoints lie in the trigger box. The line is where their lane meets the junction."""
    if not hasattr(light, "get_stop_waypoints"):  # then red lights are taken from Pylot's own log
        return
    box = carla.Location(light.get_transform().transform(light.trigger_volume.location))
    for stop in light.get_stop_waypoints():
        yield StopLine(light, _last_before_junction(stop), box)


def _last_before_junction(stop: Any) -> Any:
    here = stop
    for _ in range(int(_FARTHEST_JUNCTION_M / _STEP_M)):
        onwards = here.next(_STEP_M)
        if not onwards or onwards[0].is_junction:
            return here
        here = onwards[0]
    return stop  # a light on the open road


def _behind(pose: Any, metres: float) -> Any:
    at, yaw = pose.location, math.radians(pose.rotation.yaw)
    return carla.Location(at.x - metres * math.cos(yaw), at.y - metres * math.sin(yaw), at.z)


def _offsets(line: StopLine, point: Any) -> Tuple[float, float]:
    """How far past the line a point lies, and how far beside its middle."""
    at = line.lane.transform
    dx, dy, yaw = point.x - at.location.x, point.y - at.location.y, math.radians(at.rotation.yaw)
    return dx * math.cos(yaw) + dy * math.sin(yaw), dy * math.cos(yaw) - dx * math.sin(yaw)
