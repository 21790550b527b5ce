"""The way from a start to the goal. The `carla` wheel has no route planner."""

import heapq
import itertools
import math
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

import carla

STEP_M = 2.0
_LANE_CHANGE_M, _LANE_CHANGE_PENALTY_M = 14.0, 10.0
_LONGEST_M, _SHORTEST_M = 400.0, 20.0
_BEYOND_GOAL_M = 80.0
_STRAIGHT_M, _LEAD_IN_M = 60.0, 40.0
_TURN_TOLERANCE_DEG = 40.0
_PAST_JUNCTION_M, _CLEAR_OF_JUNCTION_M = 6.0, 10.0


class StagingError(Exception):
    """The scene could not be set up."""


class StackSetUpError(StagingError):
    """The stack never took the wheel."""


class Place(NamedTuple):
    along: float
    left: float
    heading: float  # of the route there


class Route:
    """A line of (x, y) in CARLA's frame, in which y points right and headings run clockwise."""

    def __init__(self, waypoints: Sequence[Any]) -> None:
        self.waypoints = list(waypoints)
        beyond = follow(waypoints[-1], _BEYOND_GOAL_M)
        self.points: List[Tuple[float, float]] = []
        self.along: List[float] = []
        for waypoint in self.waypoints + beyond[1:]:
            point = (waypoint.transform.location.x, waypoint.transform.location.y)
            step = _distance(point, self.points[-1]) if self.points else 0.0
            if step > 0.1 or not self.points:
                self.along.append(self.along[-1] + step if self.along else 0.0)
                self.points.append(point)
        self.length_m = self.place(*_xy(waypoints[-1])).along
        self.turn_deg = sum(_turn(a, b) for a, b in zip(self.waypoints, self.waypoints[1:]))

    def place(self, x: float, y: float) -> Place:
        """The nearest point of the route. Its two ends go on straight."""
        best, last = (math.inf, Place(0.0, 0.0, 0.0)), len(self.points) - 2
        for index, ((x0, y0), (x1, y1)) in enumerate(zip(self.points, self.points[1:])):
            length = self.along[index + 1] - self.along[index]
            cos, sin = (x1 - x0) / length, (y1 - y0) / length
            ahead, left = (x - x0) * cos + (y - y0) * sin, (x - x0) * sin - (y - y0) * cos
            within = min(max(ahead, 0.0), length)
            distance = math.hypot(ahead - within, left)
            if distance < best[0]:
                outside = (index == 0 and ahead < 0) or (index == last and ahead > length)
                along = self.along[index] + (ahead if outside else within)
                best = (
                    distance,
                    Place(along, left if outside else math.copysign(distance, left), math.atan2(sin, cos)),
                )
        return best[1]

    def point(self, along: float) -> Tuple[float, float]:
        index = max(sum(start <= along for start in self.along[:-1]) - 1, 0)
        share = (along - self.along[index]) / (self.along[index + 1] - self.along[index])
        (x0, y0), (x1, y1) = self.points[index : index + 2]
        return x0 + share * (x1 - x0), y0 + share * (y1 - y0)

    def signposts(self) -> List[Any]:
        """The fewest waypoints that tell the way: past each junction, after each change of lane, and the goal.

        The Traffic Manager snaps a point to the nearest lane of any road, so one within a junction misleads it.
        """
        path, posts = self.waypoints, []
        for index in range(1, len(path) - 1):
            before, here = path[index - 1], path[index]
            if before.is_junction and not here.is_junction:
                onwards = path[index : index + 1 + round(_PAST_JUNCTION_M / STEP_M)]
                posts.append(list(itertools.takewhile(lambda point: not point.is_junction, onwards))[-1])
            elif _distance(_xy(before), _xy(here)) > _LANE_CHANGE_M / 2:
                posts.append(here)
        return [post for post in posts if post is not path[-1]] + [path[-1]]

    def suits(self, turn_deg: float) -> bool:
        return self.length_m >= _SHORTEST_M and abs(self.turn_deg - turn_deg) <= _TURN_TOLERANCE_DEG


def goal_waypoint(town: Any, goal: Sequence[float]) -> Any:
    location = carla.Location(*goal)
    waypoint = town.get_waypoint(location)
    if waypoint is None or _distance(_xy(waypoint), goal) > waypoint.lane_width / 2:
        raise StagingError("The goal ({:g}, {:g}) lies on no lane of {}.".format(goal[0], goal[1], town.name))
    return waypoint


def plan(start: Any, goal: Any) -> Optional[Route]:
    """The shortest way, with lane changes where it needs them."""
    order = itertools.count()
    frontier: List[Any] = [(0.0, next(order), 0.0, [start])]
    seen = set()
    while frontier:
        _, _, cost, path = heapq.heappop(frontier)
        here = path[-1]
        if _key(here) in seen or cost > _LONGEST_M:
            continue
        seen.add(_key(here))
        if _distance(_xy(here), _xy(goal)) <= 0.75 * STEP_M and abs(_turn(here, goal)) < 45:
            return Route(path) if len(path) > 1 else None
        for step, following in _moves(here):
            estimate = cost + step + _distance(_xy(following), _xy(goal))
            heapq.heappush(frontier, (estimate, next(order), cost + step, [*path, following]))
    return None


def plan_backwards(goal: Any, turn_deg: float, junction: bool) -> Route:
    """A route to the goal that makes the given turn, for a map whose spawn points are not the known ones."""
    # Each entry: the path so far from the goal backwards, its turn, whether it met a junction, the length
    # of the plain road at its start, and the way from there to the next junction.
    paths: List[Any] = [([goal], 0.0, False, 0.0, math.inf)]
    lead_in_m = _LEAD_IN_M if turn_deg or junction else _STRAIGHT_M
    fallback = None
    for _ in range(int(_LONGEST_M / 2 / STEP_M)):
        longer: Dict[Any, Any] = {}
        for path, turned, crossed, plain_m, clear_m in paths:
            for before in path[0].previous(STEP_M):
                turn, met = turned + _turn(before, path[0]), crossed or before.is_junction
                done = abs(turn - turn_deg) <= _TURN_TOLERANCE_DEG / 2 and (met or not junction)
                plain = plain_m + STEP_M if done else 0.0
                clear = 0.0 if before.is_junction else clear_m + STEP_M
                can_start = (
                    clear > _CLEAR_OF_JUNCTION_M
                )  # any nearer, the autopilot may snap to a wrong branch
                if plain >= lead_in_m and can_start:
                    return Route([before, *path])
                if plain >= _SHORTEST_M and can_start and fallback is None:
                    fallback = [before, *path]
                longer.setdefault(_key(before), ([before, *path], turn, met, plain, clear))
        paths = list(longer.values())
    if fallback is None:
        raise StagingError("No road leads to the goal with a turn of {:g} degrees.".format(turn_deg))
    return Route(fallback)


def follow(waypoint: Any, length_m: float) -> List[Any]:
    """Onwards from a waypoint, as straight as the road allows."""
    path = [waypoint]
    while (len(path) - 1) * STEP_M < length_m:
        choices = path[-1].next(STEP_M)
        if not choices:
            break
        path.append(min(choices, key=lambda choice: abs(_turn(path[-1], (choice.next(10.0) or [choice])[0]))))
    return path


def neighbours(waypoint: Any) -> List[Any]:
    """The lanes on either side that run the same way."""
    sides = (waypoint.get_left_lane(), waypoint.get_right_lane())
    return [side for side in sides if is_driving(side) and side.lane_id * waypoint.lane_id > 0]


def is_driving(waypoint: Any) -> bool:
    return waypoint is not None and waypoint.lane_type == carla.LaneType.Driving


def _moves(here: Any) -> Iterator[Tuple[float, Any]]:
    for following in here.next(STEP_M):
        yield STEP_M, following
    for side in [] if here.is_junction else neighbours(here):
        for following in side.next(_LANE_CHANGE_M):
            if not following.is_junction and abs(_turn(here, following)) < 20:
                yield _LANE_CHANGE_M + _LANE_CHANGE_PENALTY_M, following


def _key(waypoint: Any) -> Tuple[int, int, int, int]:
    return waypoint.road_id, waypoint.section_id, waypoint.lane_id, round(waypoint.s)


def _turn(first: Any, second: Any) -> float:
    """Degrees to the left."""
    return (first.transform.rotation.yaw - second.transform.rotation.yaw + 180) % 360 - 180


def _xy(waypoint: Any) -> Tuple[float, float]:
    return waypoint.transform.location.x, waypoint.transform.location.y


def _distance(first: Sequence[float], second: Sequence[float]) -> float:
    return math.hypot(first[0] - second[0], first[1] - second[1])
