"""A model of how CARLA's Traffic Manager follows a path. The real one never runs in a test.

The vehicle and each point of its path snap to the nearest of the manager's waypoints, on whatever road. At a fork it
takes the branch whose exit is on the next point's road, or else nearest to that point. Within 5.5 m it makes for
that point, and drops it.
"""

from functools import cache

import carla

_SPACING_M, _REACHED_M, _SHORTEST_BRANCH_M = 5.0, 5.5, 7.1


class Autopilot:
    def __init__(self, town, at, rng):
        self._town, self._rng, self._path = town, rng, []
        self.waypoint = town.get_waypoint(at)

    def follow(self, points):
        self._path = [self._snap(point) for point in points]
        start = self._snap(self.waypoint.transform.location)
        if start.is_junction:  # it is then committed to that branch
            self.waypoint = start

    def advance(self, metres):
        choices = self.waypoint.next(metres)
        if len(choices) > 1:
            choices = [min(choices, key=self._detour) if self._path else self._rng.choice(choices)]
        self.waypoint = choices[0] if choices else self.waypoint
        if self._path and (left_m := _apart(self.waypoint, self._path[0])) < _REACHED_M:
            point = self._path.pop(0)
            if all(_apart(ahead, point) > 2 for ahead in self.waypoint.next(max(left_m, 0.1))):
                self.waypoint = point

    def _detour(self, branch):
        end = branch
        while (end.is_junction or _apart(end, branch) < _SHORTEST_BRANCH_M) and (onwards := end.next(1.0)):
            end = onwards[0]
        return 0.0 if end.road_id == self._path[0].road_id else _apart(end, self._path[0])

    def _snap(self, at):
        return min(_waypoints(self._town), key=lambda entry: at.distance(entry[0]))[1]


@cache
def _waypoints(town):
    return [(waypoint.transform.location, waypoint) for waypoint in town.generate_waypoints(_SPACING_M)]


def _apart(first, second):
    return carla.Location.distance(first.transform.location, second.transform.location)
