"""The smallest stack for `--driver command:`. It finds the hero, follows the route, and never ticks.

    hairpin run --backend carla://localhost:2000 --driver command:'python examples/carla_stack.py'

It heeds nobody else on the road, so Hairpin will soon find a collision.
"""

import json
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import carla

LOOKAHEAD_M, WHEELBASE_M, FULL_LOCK = 6.0, 2.85, math.radians(70)

task = json.loads(Path(os.environ["HAIRPIN_TASK"]).read_text())
client = carla.Client(task["host"], task["port"])
client.set_timeout(60.0)
world = client.get_world()
(hero,) = world.get_actors([task["hero_id"]])


def snapshots() -> Iterator[carla.WorldSnapshot]:
    while not task["lockstep"]:
        yield world.wait_for_tick(60.0)
    for line in sys.stdin:  # Hairpin names each frame, and waits for "done FRAME"
        while (snapshot := world.get_snapshot()).frame < int(line):
            pass
        yield snapshot
        print("done", int(line), flush=True)


route = task["route"]
for snapshot in snapshots():
    state = snapshot.find(hero.id)
    pose = state.get_transform()
    here = (pose.location.x, pose.location.y)
    while len(route) > 1 and math.dist(route[0], here) < LOOKAHEAD_M:
        route.pop(0)
    bearing = math.atan2(route[0][1] - here[1], route[0][0] - here[0]) - math.radians(pose.rotation.yaw)
    steering = math.atan(2 * WHEELBASE_M * math.sin(bearing) / math.dist(route[0], here))
    lacking = task["target_speed_mps"] - state.get_velocity().length()
    hero.apply_control(
        carla.VehicleControl(min(max(lacking / 2, 0), 1), steering / FULL_LOCK, float(lacking < -1))
    )
