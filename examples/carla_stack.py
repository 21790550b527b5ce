"""The smallest stack for `--driver command:`. It finds the hero, follows the route, and never ticks.

    hairpin run --backend carla://localhost:2000 --driver command:'python examples/carla_stack.py'

It heeds nobody else on the road, so Hairpin will soon find a collision.
"""

import json
import math
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import carla

LOOKAHEAD_M, WHEELBASE_M, FULL_LOCK = 6.0, 2.85, math.radians(70)

task = json.loads(Path(os.environ["HAIRPIN_TASK"]).read_text())
client = carla.Client(task["host"], task["port"])
client.set_timeout(60.0)
world = client.get_world()
world.wait_for_tick(60.0)  # a client that joins knows nothing of the world before that


def snapshots() -> Iterator[carla.WorldSnapshot]:
    while not task["lockstep"]:
        yield world.wait_for_tick(60.0)
    print("ready", flush=True)
    for line in sys.stdin:  # Hairpin names each frame, and waits for "done FRAME"
        while (snapshot := world.get_snapshot()).frame < int(line):
            time.sleep(0.0005)
        yield snapshot
        print("done", int(line), flush=True)


route = task["route"]
for snapshot in snapshots():
    state = snapshot.find(task["hero_id"])
    pose = state.get_transform()
    here = (pose.location.x, pose.location.y)
    while len(route) > 1 and math.dist(route[0], here) < LOOKAHEAD_M:
        route.pop(0)
    bearing = math.atan2(route[0][1] - here[1], route[0][0] - here[0]) - math.radians(pose.rotation.yaw)
    steering = math.atan(2 * WHEELBASE_M * math.sin(bearing) / math.dist(route[0], here))
    lacking = task["target_speed_mps"] - state.get_velocity().length()
    control = carla.VehicleControl(min(max(lacking / 2, 0), 1), steering / FULL_LOCK, float(lacking < -1))
    # Unlike apply_control, this waits for the server, so "done" cannot overtake it.
    client.apply_batch_sync([carla.command.ApplyVehicleControl(task["hero_id"], control)])
