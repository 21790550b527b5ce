"""The actors as boxes. CARLA's collision sensor misses some contacts, which their overlap shows."""

import math
from typing import Any, List, Optional, Sequence

#: A box is larger than the shape that collides: it takes in the mirrors, for one.
CONTACT_DEPTH_M = 0.15
_LEAST_SIDE_M = 0.4  # some versions give a two-wheeler no width
_ONE_LEVEL_M = 2.0  # farther above each other, one is on a bridge


class Body:
    """Asking an actor for its box is a call to the server, so it is asked once."""

    def __init__(self, role: str, actor: Any) -> None:
        box = actor.bounding_box
        self.role, self.id, self.model = role, actor.id, actor.type_id
        self.length = round(max(2 * box.extent.x, _LEAST_SIDE_M), 3)
        self.width = round(max(2 * box.extent.y, _LEAST_SIDE_M), 3)
        self._middle = (box.location.x, box.location.y)
        self._underside_m = box.location.z - box.extent.z
        two_wheels = actor.attributes.get("number_of_wheels") == "2"
        self.kind = (
            "pedestrian" if self.model.startswith("walker") else "two_wheeler" if two_wheels else "car"
        )

    def pose(self, snapshot: Any) -> Optional[List[float]]:
        """The box's middle, its yaw and speed, and the height of the ground. None once the actor has been removed."""
        state = snapshot.find(self.id)
        if state is None:
            return None
        at, velocity = state.get_transform(), state.get_velocity()
        cos, sin = math.cos(math.radians(at.rotation.yaw)), math.sin(math.radians(at.rotation.yaw))
        x = at.location.x + self._middle[0] * cos - self._middle[1] * sin
        y = at.location.y + self._middle[0] * sin + self._middle[1] * cos
        pose = (x, y, at.rotation.yaw, math.hypot(velocity.x, velocity.y), at.location.z + self._underside_m)
        return [round(value, 3) for value in pose]

    def hits(self, pose: Sequence[float], other: "Body", its_pose: Sequence[float]) -> bool:
        """Whether no shift by `CONTACT_DEPTH_M` would part the two."""
        dx, dy = its_pose[0] - pose[0], its_pose[1] - pose[1]
        if math.hypot(dx, dy) > self.length + other.length or abs(pose[4] - its_pose[4]) > _ONE_LEVEL_M:
            return False
        yaw, its_yaw = math.radians(pose[2]), math.radians(its_pose[2])
        return all(
            self._reach(axis - yaw)
            + other._reach(axis - its_yaw)
            - abs(dx * math.cos(axis) + dy * math.sin(axis))
            > CONTACT_DEPTH_M
            for axis in (yaw, yaw + math.pi / 2, its_yaw, its_yaw + math.pi / 2)
        )

    def _reach(self, bearing: float) -> float:
        return (self.length * abs(math.cos(bearing)) + self.width * abs(math.sin(bearing))) / 2
