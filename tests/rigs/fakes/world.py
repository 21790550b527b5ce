"""A stand-in for a CARLA server: kinematic actors on the wheel's real `Map`, behind JSON lines on loopback.

    world.py PLAN.json PORT

The plan names the towns' files, the spawn points, props and lights, and the faults to show. Every call
is noted in the plan's journal. It refuses a spawn that touches the ground or another actor.
"""

import json
import math
import os
import random
import signal
import socketserver
import sys
import threading
import time
from pathlib import Path

import carla

MODELS = {  # wheels, and half the length and width
    "vehicle.lincoln.mkz_2017": (4, 2.45, 1.06),
    "vehicle.audi.tt": (4, 2.09, 1.0),
    "vehicle.kawasaki.ninja": (2, 1.02, 0.0),
    "walker.pedestrian.0001": (0, 0.19, 0.19),
    "walker.pedestrian.0002": (0, 0.19, 0.19),
    "sensor.other.collision": (0, 0, 0),
    "sensor.other.lane_invasion": (0, 0, 0),
}


class Simulation:
    def __init__(self, plan):
        self.plan, self.changed = plan, threading.Condition()
        self.models = {
            name.replace("mkz_", "mkz") if plan.get("legacy") else name: facts
            for name, facts in MODELS.items()
        }
        self.next_id, self.frame, self.loads = 100, 0, 0
        self.recording, self.managers, self.maps = None, {}, {}
        self.enter("Town01")

    def enter(self, name):
        self.name, town = name, name.removesuffix("_Opt")
        if town not in self.maps:
            self.maps[town] = carla.Map(name, Path(self.plan["towns"][town]).read_text())
        self.map = self.maps[town]
        self.settings, self.actors, self.frames, self.time, self.zero = [False, None], {}, [], 0.0, 0.0
        self.rng = random.Random()
        for prop in self.plan.get("props", ()):
            self.add(prop["type"], {}, *prop["at"], extent=(0.3, 0.3), **prop.get("light", {}))

    def add(self, kind, attributes, x, y, z, yaw, **more):
        self.next_id += 1
        state = {"x": x, "y": y, "z": z, "yaw": yaw, "speed": 0.0, "control": [0.0, 0.0, 0.0], "parent": None}
        self.actors[self.next_id] = {
            "id": self.next_id,
            "type": kind,
            "attributes": attributes,
            **state,
            **more,
        }
        return self.next_id

    def state(self):
        keys = ("x", "y", "z", "yaw", "speed")
        poses = {n: [actor[key] for key in keys] for n, actor in self.actors.items()}
        lights = {
            n: a["red"][0] <= self.time - self.zero < a["red"][1]
            for n, a in self.actors.items()
            if "red" in a
        }
        return {"frame": self.frame, "time": self.time, "poses": poses, "red": lights, "events": []}

    # Calls

    def do_describe(self):
        towns = [
            town + end
            for town in self.plan["towns"]
            for end in ("", "_Opt")[: 2 - bool(self.plan.get("legacy"))]
        ]
        points = self.plan.get("spawn_points", {}).get(self.name.removesuffix("_Opt"), [])
        return {
            "version": self.plan.get("version", "0.9.16"),
            "towns": towns,
            "name": self.name,
            "file": self.plan["towns"][self.name.removesuffix("_Opt")],
            "spawn_points": points,
            "models": self.models,
        }

    def do_load(self, name):
        if name not in self.do_describe()["towns"]:
            raise RuntimeError("map not found")
        self.loads += 1
        self.enter(name)

    def do_settings(self, settings=None):
        self.settings = settings or self.settings
        return self.settings

    def do_state(self):
        return self.state()

    def do_actors(self):
        return [{k: v for k, v in a.items() if k not in ("waypoint", "path")} for a in self.actors.values()]

    def do_spawn(self, kind, attributes, pose, parent):
        new = dict(zip(("x", "y", "z", "yaw"), pose, strict=True), extent=self.models[kind][1:])
        if parent is None:
            ground = self.map.get_waypoint(carla.Location(*pose[:3])).transform.location.z
            if pose[2] < ground + 0.05 or any(touch(new, a) for a in self.actors.values() if not a["parent"]):
                raise RuntimeError("Spawn failed because of collision at spawn position")
            pose[2] = ground
        return self.add(kind, attributes, *pose, extent=new["extent"], parent=parent)

    def do_destroy(self, number):
        if self.actors.pop(number, None) is None:
            raise RuntimeError("unable to destroy actor: not found")

    def do_set(self, number, key, value):
        self.actors[number][key] = value

    def do_manager(self, port, client, synchronous=None, seed=None):
        manager = self.managers.setdefault(port, {"owner": client, "synchronous": False})
        if not alive(manager["owner"]):
            manager.update(owner=client, synchronous=False)
        if synchronous is not None:
            manager["synchronous"] = synchronous
        if seed is not None:
            self.rng = random.Random(seed)

    def do_reset_lights(self):
        self.zero = self.time

    def do_note(self, *_):
        """Only for the journal."""

    def do_recorder(self, name):
        if self.recording:
            hero = [a for a in self.actors.values() if a["attributes"].get("role_name") == "hero"]
            cast = "".join(
                f" Create {a['id']}: {a['type']} (1) at (0, 0, 0)\n  role_name = hero\n" for a in hero
            )
            self.saved(self.recording).write_text(f"Map: {self.name}\n{cast}\nDuration: 0.2 seconds\n")
        self.recording = name

    def do_recorded(self, name):
        return (
            self.saved(name).read_text() if self.saved(name).exists() else f"File {name} not found on server"
        )

    def saved(self, name):
        return Path(self.plan["journal"]).parent / name

    def do_frames(self, after):
        self.changed.wait_for(lambda: self.frames and self.frames[-1]["frame"] > after, 0.5)
        return [frame for frame in self.frames if frame["frame"] > after]

    def do_tick(self, client):
        fault = self.plan.get("faults", {}).get(str(self.loads))
        if fault and self.time > self.plan.get("after_s", 3):
            if fault == "crash":
                print("Signal 11 caught.", flush=True)
                os.kill(os.getpid(), signal.SIGKILL)
            if fault == "hang":
                time.sleep(600)
            self.frame += 1  # as if another client had ticked
        step = self.settings[1] or 0.05
        self.frame, self.time = self.frame + 1, self.time + step
        for actor in self.actors.values():
            if actor["type"].startswith("vehicle"):
                manager = self.managers.get(actor.get("autopilot"))
                if manager is None:
                    roll(actor, step)
                elif manager["synchronous"] and manager["owner"] == client:  # or else it stays frozen
                    self.steer(actor, step)
        frame = self.state()
        frame["events"] = [
            event for sensor in self.actors.values() if sensor["parent"] for event in self.sense(sensor)
        ]
        self.frames.append(frame)
        self.changed.notify_all()
        return frame

    def steer(self, actor, step):
        """The autopilot follows its path or its lane, and keeps its distance."""
        if "waypoint" not in actor:
            actor["waypoint"] = self.map.get_waypoint(carla.Location(actor["x"], actor["y"], actor["z"]))
            actor.setdefault("kmh", self.plan.get("traffic_kmh", 21) * self.rng.uniform(0.9, 1.1))
        ahead = dict(actor, x=actor["x"] + 4 * cos(actor), y=actor["y"] + 4 * sin(actor))
        others = (a for a in self.actors.values() if a is not actor and a["type"].startswith("vehicle"))
        wanted = 0 if any(touch(ahead, other) for other in others) else actor["kmh"] / 3.6
        actor["speed"] = max(min(wanted, actor["speed"] + 3 * step), actor["speed"] - 30 * step)
        choices = actor["waypoint"].next(actor["speed"] * step) if actor["speed"] > 0.01 else []
        if len(choices) > 1 and actor.get("path"):

            def off_path(choice):
                on = [w.transform.location for far in (6, 12, 18) for w in choice.next(far)[:1]]
                return sum(min(math.dist((at.x, at.y), point) for point in actor["path"]) for at in on)

            choices = [min(choices, key=off_path)]
        if choices:
            actor["waypoint"] = choices[0] if len(choices) == 1 else self.rng.choice(choices)
            at = actor["waypoint"].transform
            actor.update(x=at.location.x, y=at.location.y, z=at.location.z, yaw=at.rotation.yaw)

    def sense(self, sensor):
        own = self.actors.get(sensor["parent"])
        if own is None:
            return
        if sensor["type"].endswith("collision"):
            for other in self.actors.values():
                if other is not own and not other["parent"] and touch(own, other):
                    yield {"sensor": sensor["id"], "other": other["id"]}
            return
        here = self.map.get_waypoint(carla.Location(own["x"], own["y"], own["z"]))
        centre, right = here.transform.location, here.transform.get_right_vector()
        aside = (own["x"] - centre.x) * right.x + (own["y"] - centre.y) * right.y
        if abs(aside) + own["extent"][1] > here.lane_width / 2 and not here.is_junction:
            yield {"sensor": sensor["id"], "at": [centre.x, centre.y, centre.z], "right": aside > 0}


def alive(pid):
    return Path(f"/proc/{pid}").exists()


def cos(actor):
    return math.cos(math.radians(actor["yaw"]))


def sin(actor):
    return math.sin(math.radians(actor["yaw"]))


def roll(actor, step):
    """A bicycle model with drag, whose pedals are not quite what Hairpin takes them to be."""
    throttle, steer, brake = actor["control"]
    actor["speed"] = max(actor["speed"] + (4.6 * throttle - 7 * brake - 0.05 * actor["speed"]) * step, 0.0)
    actor["yaw"] += math.degrees(actor["speed"] * step * math.tan(math.radians(70 * steer)) / 2.85)
    actor["x"] += actor["speed"] * step * cos(actor)
    actor["y"] += actor["speed"] * step * sin(actor)


def touch(first, second):
    """Whether two boxes overlap: no edge of either separates them."""
    dx, dy = second["x"] - first["x"], second["y"] - first["y"]

    def reach(box, x, y):
        return box["extent"][0] * abs(x * cos(box) + y * sin(box)) + box["extent"][1] * abs(
            y * cos(box) - x * sin(box)
        )

    axes = (axis for box in (first, second) for axis in ((cos(box), sin(box)), (-sin(box), cos(box))))
    return math.hypot(dx, dy) < 7 and all(
        abs(dx * x + dy * y) < reach(first, x, y) + reach(second, x, y) for x, y in axes
    )


class Calls(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        world = self.server.world
        for line in self.rfile:
            name, *arguments = json.loads(line)
            with world.changed:
                if (
                    name not in ("tick", "frames", "state", "describe", "actors")
                    and "control" not in arguments
                ):
                    with Path(world.plan["journal"]).open("a") as journal:
                        journal.write(line.decode())
                try:
                    answer = {"value": getattr(world, f"do_{name}")(*arguments)}
                except RuntimeError as error:
                    answer = {"error": str(error)}
            self.wfile.write(json.dumps(answer).encode() + b"\n")


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def handle_error(self, request, address):
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, address)


if __name__ == "__main__":
    plan = json.loads(Path(sys.argv[1]).read_text())
    with Server(("127.0.0.1", int(sys.argv[2])), Calls) as server:
        server.world = Simulation(plan)
        with Path(plan["journal"]).open("a") as journal:
            journal.write(json.dumps(["started", server.server_address[1]]) + "\n")
        if "FAKE_CARLA_PORT_FILE" in os.environ:
            Path(os.environ["FAKE_CARLA_PORT_FILE"]).write_text(str(server.server_address[1]))
        server.serve_forever()
