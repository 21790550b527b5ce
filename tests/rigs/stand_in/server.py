"""A stand-in CARLA server for the real 0.9.16 client: `server.py PLAN.json PORT`. Its physics are a toy.

The plan names the towns' files, spawn points, props and lights, and the faults to show. What clients change is noted
in the plan's journal. Each `rpc_NAME` answers the client's call NAME. It needs a process of its own, since the client
keeps Python's lock during some calls.
"""

import itertools
import json
import os
import random
import signal
import struct
import sys
import threading
import time
from functools import cache
from pathlib import Path

import carla
import msgpack
from actors import FULL_LOCK_DEG, MODELS, ZERO, Actor, Light
from autopilot import Autopilot
from wire import Calls, RefusedError, Streams

EPISODE_STREAM = 1  # a sensor's stream has its actor's id
COLLISION_EVENT, EPISODE_STATE = 0, 17  # sensor types
BOOL, INT, STRING = 1, 2, 4  # attribute types
SPAWN, DESTROY, CONTROL = 0, 1, 2  # batch commands
FREE_STEP_S = 0.05
# synchronous, no rendering, fixed step, substepping, longest substep, most substeps, culling distance,
# deterministic ragdolls, tile distance, active distance, spectator as ego
FREE_RUNNING = [False, False, [False], True, 0.01, 10, 0.0, True, 3000.0, 2000.0, True]


class StandIn:
    def __init__(self, plan):
        self.plan, self.lock, self.streams = plan, threading.RLock(), Streams()
        self.ids = itertools.count(100)
        self.models = {
            name.replace("mkz_", "mkz") if plan.get("legacy") else name: m for name, m in MODELS.items()
        }
        self.frame, self.episode, self.loads = 0, 0, 0
        self.settings, self.recording, self.managers = FREE_RUNNING, None, {}
        self.enter("Town01")

    def answer(self, name, arguments):
        if not hasattr(self, f"rpc_{name}"):
            print(f"The stand-in does not know the call {name}.", file=sys.stderr, flush=True)
            raise RefusedError(name)
        with self.lock:
            return getattr(self, f"rpc_{name}")(*arguments)

    def note(self, *entry):
        with Path(self.plan["journal"]).open("a") as journal:
            journal.write(json.dumps(entry) + "\n")

    def run_freely(self):
        while True:
            time.sleep(FREE_STEP_S)
            with self.lock:
                if not self.settings[0]:
                    self.step()

    # The episode

    def enter(self, name):
        self.rpc_stop_recorder()  # a recording ends with its episode
        self.name, self.town = name, name.removesuffix("_Opt")
        self.episode, self.is_new = self.episode + 1, True
        self.actors, self.time_s, self.lights_reset_s, self.rng = {}, 0.0, 0.0, random.Random()
        self.hero_moved_s = None
        for prop in self.plan.get("props", ()):
            facts = (number := next(self.ids), [0, prop["type"], []], prop["at"][:3], prop["at"][3])
            self.actors[number] = (
                Light(*facts, **prop["light"]) if "light" in prop else Actor(*facts, [0.3] * 3)
            )

    @property
    def map(self):
        return read_map(self.plan["towns"][self.town])

    def rpc_version(self):
        return self.plan.get("version", "0.9.16")

    def rpc_get_episode_info(self):
        return [self.episode, [self.streams.token(EPISODE_STREAM)]]

    def rpc_get_sensor_token(self, stream):
        return [self.streams.token(stream)]

    def rpc_get_episode_settings(self):
        return self.settings

    def rpc_set_episode_settings(self, settings):
        self.note("settings", settings[0], settings[2][-1])
        self.settings = settings
        return self.frame

    def rpc_get_available_maps(self):
        endings = [""] if self.plan.get("legacy") else ["", "_Opt"]
        return [f"/Game/Carla/Maps/{town}{ending}" for town in self.plan["towns"] for ending in endings]

    def rpc_load_new_episode(self, name, reset_settings, layers):
        if name.removesuffix("_Opt") not in {*self.plan["towns"]} - {*self.plan.get("missing_towns", ())}:
            raise RefusedError("map not found")
        self.note("load", name)
        self.loads += 1
        self.settings = FREE_RUNNING if reset_settings else self.settings
        self.enter(name)

    def rpc_get_map_info(self):
        points = self.plan.get("spawn_points", {}).get(self.town, [])
        return [f"Carla/Maps/{self.name}", [[[x, y, z], [0.0, yaw, 0.0]] for x, y, z, yaw in points]]

    def rpc_get_map_data(self):
        return Path(self.plan["towns"][self.town]).read_text()

    def rpc_get_required_files(self, folder):
        return []

    # Weather and scenery

    def rpc_set_weather_parameters(self, weather):
        self.note("weather", {"precipitation": weather[1], "sun_altitude_angle": weather[5]})

    def rpc_query_lights_state(self, client):
        return []  # street lamps

    def rpc_update_lights_state(self, *_):
        pass

    def rpc_load_map_layer(self, layer, shown=True):
        if self.name.endswith("_Opt"):  # other towns ignore it
            self.note("layer", carla.MapLayer.values[layer].name, shown)

    def rpc_unload_map_layer(self, layer):
        self.rpc_load_map_layer(layer, False)

    def rpc_get_environment_objects(self, label):
        """One, whose id is its label: pose, box, id, name and label."""
        return [[[ZERO, ZERO], [ZERO, ZERO, ZERO, 0], label, "thing", label]]

    def rpc_enable_environment_objects(self, ids, shown):
        self.note("objects", [carla.CityObjectLabel.values[number].name for number in ids], shown)

    def rpc_reset_all_traffic_lights(self):
        self.lights_reset_s = self.time_s

    # Actors

    def rpc_get_actor_definitions(self):
        definitions = []
        for uid, (model, (wheels, _)) in enumerate(self.models.items(), start=1):
            # name, type, value, recommended values, modifiable, only those values
            attributes = [["role_name", STRING, "", [], True, False]]
            attributes += [["number_of_wheels", INT, str(wheels), [], False, False]] * bool(wheels)
            attributes += [["is_invincible", BOOL, "true", [], True, False]] * model.startswith("walker")
            definitions.append([uid, model, model.replace(".", ","), attributes])
        return definitions

    def rpc_spawn_actor(self, description, transform):
        return self.rpc_spawn_actor_with_parent(description, transform, 0)

    def rpc_spawn_actor_with_parent(self, description, transform, parent, *attachment):
        at, (_, yaw_deg, _) = transform
        actor = Actor(next(self.ids), description, at, yaw_deg, self.models[description[1]][1], parent)
        if not parent:
            ground = self.ground(actor) + actor.extent[2] * (actor.kind == "walker")
            if at[2] < ground + 0.05 or any(map(actor.touches, self.actors.values())):
                raise RefusedError("Spawn failed because of collision at spawn position")
            actor.at[2] = ground
        self.note("spawn", actor.model, actor.attributes, actor.id)
        self.actors[actor.id] = actor
        if self.recording:
            self.record(actor)
        return self.described(actor)

    def rpc_destroy_actor(self, number):
        self.note("destroy", self.actor(number).id)
        del self.actors[number]
        return True

    def rpc_get_actors_by_id(self, ids):
        return [self.described(self.actors[number]) for number in ids if number in self.actors]

    def rpc_get_actor_bounding_box(self, number):
        return self.actor(number).box

    def rpc_apply_control_to_vehicle(self, number, control):
        self.actor(number).control = control

    def rpc_set_vehicle_light_state(self, number, state):
        self.note("lamps", carla.VehicleLightState.values[state[0]].name)

    def rpc_get_physics_control(self, number):
        # friction, damping, steering lock, radius, brake, hand brake, three stiffnesses, position
        wheel = [3.5, 0.25, FULL_LOCK_DEG, 35.0, 1500.0, 3000.0, 2.0, 17.0, 1000.0, ZERO]
        # torque curve, most rpm, inertia, three dampings, automatic, shift time, clutch, final ratio, gears
        engine = [[], 5000.0, 1.0, 0.15, 2.0, 0.35, True, 0.5, 10.0, 4.0, []]
        # mass, drag, centre of mass, steering curve, wheels, sweep collision
        return [*engine, 1700.0, 0.3, ZERO, [], [wheel] * 4, False]

    def rpc_apply_batch(self, commands, tick):
        answers = []
        for ((kind, fields),) in commands:
            try:
                if kind == SPAWN:
                    answers.append([[1, self.rpc_spawn_actor(*fields[:2])[0]]])
                else:
                    {DESTROY: self.rpc_destroy_actor, CONTROL: self.rpc_apply_control_to_vehicle}[kind](
                        *fields
                    )
                    answers.append([[1, fields[0]]])
            except RefusedError as refusal:
                answers.append([[0, [str(refusal)]]])
        if tick:
            self.rpc_tick_cue()
        return answers

    def actor(self, number):
        if number not in self.actors:
            raise RefusedError(f"actor {number} could not be found in the registry")
        return self.actors[number]

    def ground(self, actor):
        return self.map.get_waypoint(carla.Location(*actor.at)).transform.location.z

    def described(self, actor):
        token = self.streams.token(actor.id) if actor.model == "sensor.other.collision" else b""
        return [actor.id, actor.parent, actor.description, actor.box, b"", token]  # b"": semantic tags

    # The recorder, whose file holds what `show_recorder_file_info` says of it

    def rpc_start_recorder(self, name, additional_data):
        """As CARLA does, it answers with the file's path, or with nothing if it cannot write there."""
        self.rpc_stop_recorder()
        if not (path := self.saved(name)).parent.is_dir():
            return ""
        self.note("recorder", name)
        self.recording = path
        path.write_text(f"Map: {self.name}\n")
        for actor in self.actors.values():
            self.record(actor)
        return str(path)

    def rpc_stop_recorder(self):
        if self.recording:
            self.recording.write_text(self.recording.read_text() + "\nDuration: 0.2 seconds\n")
        self.recording = None

    def rpc_show_recorder_file_info(self, name, show_all):
        return path.read_text() if (path := self.saved(name)).exists() else f"File {name} not found on server"

    def rpc_replay_file(self, name, start_s, duration_s, followed, *more):
        self.note("replay", str(self.saved(name)), followed)
        return "Replaying"

    def record(self, actor):
        with self.recording.open("a") as file:
            file.write(f" Create {actor.id}: {actor.model} (1) at (0, 0, 0)\n")
            file.writelines(f"  {name} = {value}\n" for name, value in actor.attributes.items())

    def saved(self, name):
        """With a `disk`, the server has a file system of its own, as in a container."""
        if "/" not in name:
            return Path(self.plan["journal"]).with_name(name)
        return Path(self.plan.get("disk", "") + name)

    # In place of the Traffic Manager. The tests' guard makes these calls; the real client has none such.

    def rpc_manager(self, port, process, synchronous=None):
        """It lives in the first process that asks for it, and moves nobody unless that one steps it."""
        if port not in self.managers or not Path(f"/proc/{self.managers[port]['owner']}").exists():
            self.managers[port] = {"owner": process, "synchronous": False}
        if synchronous is not None and process == self.managers[port]["owner"]:
            self.note("manager", port, synchronous)
            self.managers[port]["synchronous"] = synchronous

    def rpc_manager_seed(self, port, seed):
        self.rng = random.Random(seed)

    def rpc_autopilot(self, port, number, settings):
        actor = self.actor(number)
        if actor.autopilot is None:
            actor.autopilot, actor.manager = Autopilot(self.map, carla.Location(*actor.at), self.rng), port
            actor.kmh = self.plan.get("traffic_kmh", 21) * self.rng.uniform(0.9, 1.1)
        actor.kmh = settings.get("kmh", actor.kmh)
        if "path" in settings:
            actor.autopilot.follow(
                [carla.Location(*at) for at in self.plan.get("misled_to", settings["path"])]
            )

    def steer(self, actor, step_s):
        """It keeps its distance, but heeds no light."""
        blocked = any(other.kind == "vehicle" and actor.touches(other, 4) for other in self.actors.values())
        wanted = 0 if blocked else actor.kmh / 3.6
        actor.speed = max(min(wanted, actor.speed + 3 * step_s), actor.speed - 30 * step_s)
        if actor.speed > 0.01:
            actor.autopilot.advance(actor.speed * step_s)
            pose = actor.autopilot.waypoint.transform
            actor.at, actor.yaw_deg = [pose.location.x, pose.location.y, pose.location.z], pose.rotation.yaw

    # Time

    def rpc_tick_cue(self):
        moved = self.hero_moved_s is not None and self.time_s - self.hero_moved_s > self.plan.get(
            "after_s", 2
        )
        fault = self.plan.get("faults", {}).pop(str(self.loads), None) if moved else None
        if fault == "crash":
            print("Signal 11 caught.", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        elif fault in ("hang", "pause"):
            time.sleep(self.plan.get("pause_s", 600))
        elif fault == "second ticker":
            self.step()
        elif fault == "new episode":
            self.settings = FREE_RUNNING
            self.enter(self.name)
        return self.step()

    def step(self):
        step_s = self.settings[2][-1] or FREE_STEP_S
        self.frame, self.time_s = self.frame + 1, self.time_s + step_s
        actors = list(self.actors.values())
        for actor in (actor for actor in actors if actor.kind == "vehicle"):
            if actor.autopilot is None:
                actor.roll(step_s)
                actor.at[2] = self.ground(actor)
            elif self.managers[actor.manager]["synchronous"]:
                self.steer(actor, step_s)
            if actor.speed and actor.attributes.get("role_name") == "hero" and self.hero_moved_s is None:
                self.hero_moved_s = self.time_s
        # episode, wall time, step, the map's origin, whether the map is new
        header = struct.pack("<Qdf12xI", self.episode, time.monotonic(), step_s, self.is_new)
        states = b"".join(actor.state(self.time_s - self.lights_reset_s) for actor in actors)
        self.is_new = False
        for sensor in actors if self.plan.get("senses_collisions", True) else ():
            if sensor.model == "sensor.other.collision" and (owner := self.actors.get(sensor.parent)):
                for other in filter(owner.touches, actors):
                    event = [self.described(owner), self.described(other), ZERO]  # the last is the impulse
                    self.streams.publish(
                        sensor.id, COLLISION_EVENT, self.frame, self.time_s, msgpack.packb(event)
                    )
        self.streams.publish(EPISODE_STREAM, EPISODE_STATE, self.frame, self.time_s, header + states)
        return self.frame


@cache
def read_map(path):
    return carla.Map("town", Path(path).read_text())


if __name__ == "__main__":
    stand_in = StandIn(json.loads(Path(sys.argv[1]).read_text()))
    port = Calls(int(sys.argv[2]), stand_in.answer).port
    if where := os.environ.get("STAND_IN_PORT_FILE"):
        Path(where + ".draft").write_text(str(port))
        Path(where + ".draft").replace(where)
    stand_in.note("started", port)
    stand_in.run_freely()
