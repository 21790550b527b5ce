"""Boxes that roll through each other, and their state as CARLA sends it."""

import math
import struct

ZERO = [0.0, 0.0, 0.0]
WHEELBASE_M, FULL_LOCK_DEG = 2.85, 70.0
#: Each blueprint's wheels and half extents. Some versions of CARLA give a two-wheeler no width.
MODELS = {
    "vehicle.lincoln.mkz_2017": (4, [2.45, 1.06, 0.75]),
    "vehicle.audi.tt": (4, [2.09, 1.0, 0.69]),
    "vehicle.kawasaki.ninja": (2, [1.02, 0.0, 0.76]),
    "walker.pedestrian.0001": (0, [0.19, 0.19, 0.93]),
    "walker.pedestrian.0002": (0, [0.19, 0.19, 0.93]),
    "sensor.other.collision": (0, ZERO),
    "sensor.other.lane_invasion": (0, ZERO),  # the client works this one out itself
}
RED, GREEN = 0, 2


class Actor:
    """A vehicle's origin is on the ground, and a walker's in its middle."""

    def __init__(self, number, description, at, yaw_deg, extent, parent=0):
        self.id, self.description, self.parent = number, description, parent
        self.model, self.attributes = description[1], {name: value for name, _, value in description[2]}
        self.kind = self.model.partition(".")[0]
        self.at, self.yaw_deg, self.extent, self.speed = list(at), yaw_deg, extent, 0.0
        # throttle, steer, brake, hand brake, reverse, manual gears, gear
        self.control = [0.0, 0.0, 0.0, False, False, False, 0]
        self.autopilot = None

    @property
    def box(self):
        """Centre, half extents, rotation and owner."""
        return [[0.0, 0.0, self.extent[2] * (self.kind == "vehicle")], self.extent, ZERO, self.id]

    @property
    def forward(self):
        return math.cos(math.radians(self.yaw_deg)), math.sin(math.radians(self.yaw_deg))

    def roll(self, step_s):
        """A bicycle model with drag, whose pedals are not quite what Hairpin takes them to be."""
        throttle, steer, brake = self.control[:3]
        self.speed = max(self.speed + (4.6 * throttle - 7 * brake - 0.05 * self.speed) * step_s, 0.0)
        wheels = math.radians(FULL_LOCK_DEG * min(max(steer, -1), 1))
        self.yaw_deg += math.degrees(self.speed * step_s * math.tan(wheels) / WHEELBASE_M)
        for axis, share in enumerate(self.forward):
            self.at[axis] += self.speed * step_s * share

    def touches(self, other, ahead_m=0.0):
        """Whether no edge of either box separates them, with this one moved on by `ahead_m`."""
        if other is self or other.kind == "sensor" or math.dist(self.at, other.at) > 7 + ahead_m:
            return False
        dx, dy = (other.at[axis] - self.at[axis] - ahead_m * self.forward[axis] for axis in (0, 1))

        def reach(actor, x, y):
            cos, sin = actor.forward
            return actor.extent[0] * abs(x * cos + y * sin) + actor.extent[1] * abs(y * cos - x * sin)

        axes = [axis for cos, sin in (self.forward, other.forward) for axis in ((cos, sin), (-sin, cos))]
        return all(abs(dx * x + dy * y) < reach(self, x, y) + reach(other, x, y) for x, y in axes)

    def state(self, time_s):
        """119 bytes: id, active, pose, velocity, two more vectors, and what its kind adds."""
        velocity = (self.speed * share for share in self.forward)
        pose = (*self.at, 0.0, self.yaw_deg, 0.0)
        return struct.pack("<IB8f28x54s", self.id, 1, *pose, *velocity, self.own_state(time_s))

    def own_state(self, time_s):
        """A vehicle's control, speed limit, light's colour, whether it has a light, that light and its failure."""
        return struct.pack("<3f3?ifB?IB", *self.control, 30.0, GREEN, False, 0, 0)


class Light(Actor):
    """It stands beside the lane and faces across it. Its box is the trigger box, `reach_m` before it."""

    def __init__(self, number, description, at, yaw_deg, reach_m, red):
        super().__init__(number, description, at, yaw_deg, [0.3, 0.3, 3.0])
        self._reach_m, self._red = reach_m, red

    @property
    def box(self):
        return [[self._reach_m, 0.0, 0.0], [1.5, 1.0, 1.0], ZERO, self.id]

    def own_state(self, time_s):
        """Its sign's id, the three phases, the time in this one, its pole, whether it is frozen, and its colour."""
        colour = RED if self._red[0] <= time_s < self._red[1] else GREEN
        return struct.pack("<32s4fI?B", b"361", 10.0, 3.0, 2.0, 0.0, 0, False, colour)
