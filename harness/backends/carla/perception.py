"""The world as the user's function sees it: the fields of an `Observation`, from the true state."""

import math
from typing import Any

from ...simulator.observation import PATH_POINTS, PATH_SPACING_M
from .in_container.meter import Meter, kind_of, size_of
from .in_container.scene import Scene

_RANGE_M = 100.0
_WHEELBASE_M = 2.85  # the Lincoln MKZ's


class Perception:
    def __init__(self, scene: Scene, meter: Meter, order: dict[str, Any], decision_s: float) -> None:
        self._route, self._meter, self._hero = scene.route, meter, scene.vehicles["hero"]
        self._target_mps, self._decision_s = order["speed_kmh"] / 3.6, decision_s
        others = [
            actor for actor in [*scene.vehicles.values(), *scene.pedestrians] if actor is not self._hero
        ]
        self._others = [(actor.id, kind_of(actor), size_of(actor)) for actor in others]

    def observe(self, snapshot: Any) -> dict[str, Any]:
        ego = snapshot.find(self._hero.id)
        pose, velocity = ego.get_transform(), ego.get_velocity()
        x, y, yaw = pose.location.x, pose.location.y, math.radians(pose.rotation.yaw)
        place = self._route.place(x, y)

        def forward_and_left(dx: float, dy: float) -> tuple[float, float]:
            return dx * math.cos(yaw) + dy * math.sin(yaw), dx * math.sin(yaw) - dy * math.cos(yaw)

        actors = []
        for number, (actor_id, kind, size) in enumerate(self._others):
            state = snapshot.find(actor_id)
            if state and (at := state.get_transform().location).distance(pose.location) <= _RANGE_M:
                its, moving = self._route.place(at.x, at.y), state.get_velocity()
                seen = (*forward_and_left(at.x - x, at.y - y), *forward_and_left(moving.x, moving.y))
                actors.append([number, kind, *seen, *size, its.along - place.along, its.left])
        ahead = (self._route.point(place.along + n * PATH_SPACING_M) for n in range(PATH_POINTS))
        light, to_line = self._meter.next_light()
        length, width = size_of(self._hero)
        return {
            "time": self._meter.time_s,
            "dt": self._decision_s,
            "speed": math.hypot(velocity.x, velocity.y),
            "target_speed": self._target_mps,
            "lane_offset": place.left,
            "heading_error": math.remainder(place.heading - yaw, math.tau),
            "length": length,
            "width": width,
            "wheelbase": _WHEELBASE_M,
            "visibility": _RANGE_M,
            "path": [forward_and_left(its_x - x, its_y - y) for its_x, its_y in ahead],
            "actors": actors,
            "light": light if to_line <= _RANGE_M else "none",
            "light_distance": to_line if to_line <= _RANGE_M else math.inf,
        }
