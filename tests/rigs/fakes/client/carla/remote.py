"""The classes that the wheel cannot build without a server. A test holds every public name here to the wheel."""

import json
import math
import os
import socket
import threading
from fnmatch import fnmatch
from pathlib import Path

from . import libcarla as real

#: What CARLA 0.9.10, in Pylot's container, does not have yet.
NEWER = {
    "World": "load_map_layer unload_map_layer get_environment_objects enable_environment_objects set_pedestrians_seed",
    "TrafficManager": "set_path set_desired_speed set_random_device_seed",
    "TrafficLight": "get_stop_waypoints",
}


def field(name):
    return property(lambda self: self._fields[name])


class Fields:
    def __init__(self, link=None, **fields):
        self._link, self._fields = link, fields


class Link:
    def __init__(self, host, port):
        self.host, self.port, self.timeout, self.file = host, port, 5.0, None
        self.latest, self.sensors, self.lock = None, {}, threading.Lock()

    def __call__(self, *message):
        with self.lock:
            try:
                if self.file is None:
                    # Within a fake container, its own server answers at whatever port is named.
                    inside = os.environ.get("FAKE_CARLA_PORT_FILE")
                    self.socket = socket.create_connection(
                        ("127.0.0.1", int(Path(inside).read_text()) if inside else self.port)
                    )
                    self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self.file = self.socket.makefile("rb")
                self.socket.settimeout(self.timeout)
                self.socket.sendall(json.dumps(message).encode() + b"\n")
                answer = json.loads(self.file.readline())
            except (OSError, ValueError):
                self.file = None
                waited = f"time-out of {self.timeout * 1000:.0f}ms while waiting for the simulator"
                raise RuntimeError(f"{waited}, make sure the simulator is ready") from None
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer["value"]

    def absorb(self, frame):
        self.latest = frame
        for event in frame["events"]:
            if event["sensor"] in self.sensors:
                self.sensors[event["sensor"]](frame["frame"], event)
        return WorldSnapshot(**frame)

    def actors(self):
        kinds = {"vehicle": Vehicle, "sensor": Sensor}
        return [
            (TrafficLight if "red" in a else kinds.get(a["type"].partition(".")[0], Actor))(self, **a)
            for a in self("actors")
        ]

    def town(self):
        facts = self("describe")
        if getattr(self, "map", None) is None or self.map.name != facts["name"]:
            self.map = Map(facts["name"], Path(facts["file"]).read_text())
            self.map._points = facts["spawn_points"]
        return self.map


def transform(x, y, z, yaw, *_):
    return real.Transform(real.Location(x, y, z), real.Rotation(yaw=yaw))


def pose(at):
    return [at.location.x, at.location.y, at.location.z, at.rotation.yaw]


class Map(real.Map):
    def get_spawn_points(self):
        return [transform(*point) for point in self._points]


class Client:
    def __init__(self, host, port):
        self._link = Link(host, port)

    def set_timeout(self, seconds):
        self._link.timeout = seconds

    def get_client_version(self):
        return "0.9.16"

    def get_server_version(self):
        return self._link("describe")["version"]

    def get_available_maps(self):
        return [f"/Game/Carla/Maps/{town}" for town in self._link("describe")["towns"]]

    def get_world(self):
        self._link("describe")
        return World(self._link)

    def load_world(self, map_name):
        self._link("load", map_name)
        self._link.latest = None
        return World(self._link)

    def get_trafficmanager(self, port):
        self._link("manager", port, os.getpid())
        return TrafficManager(self._link, port=port)

    def apply_batch_sync(self, commands, do_tick=False):
        assert not do_tick
        answers = []
        for order in commands:
            try:
                answers.append(Response(actor_id=self._link(*order._message) or 0, error=""))
            except RuntimeError as error:
                answers.append(Response(actor_id=0, error=str(error)))
        return answers

    def start_recorder(self, name, additional_data=False):
        self._link("recorder", name)

    def stop_recorder(self):
        self._link("recorder", None)

    def show_recorder_file_info(self, name, show_all):
        return self._link("recorded", name)

    def replay_file(self, name, time_start, duration, follow_id):
        self._link("note", "replay", name, follow_id)


class SpawnActor:
    def __init__(self, blueprint, transform):
        self._message = ("spawn", blueprint.id, dict(blueprint._fields["attributes"]), pose(transform), None)


class DestroyActor:
    def __init__(self, actor_id):
        self._message = ("destroy", actor_id)


class command:
    SpawnActor, DestroyActor = SpawnActor, DestroyActor


class Response(Fields):
    actor_id, error = field("actor_id"), field("error")


class World(Fields):
    def get_map(self):
        return self._link.town()

    def get_settings(self):
        settings = real.WorldSettings()
        settings.synchronous_mode, settings.fixed_delta_seconds = self._link("settings")
        return settings

    def apply_settings(self, settings):
        self._link("settings", [settings.synchronous_mode, settings.fixed_delta_seconds])

    def set_weather(self, weather):
        assert isinstance(weather, real.WeatherParameters)
        names = ("sun_altitude_angle", "precipitation", "cloudiness", "fog_density")
        self._link("note", "weather", {name: getattr(weather, name) for name in names})

    def set_pedestrians_seed(self, seed):
        self._link("note", "pedestrians_seed", seed)

    def load_map_layer(self, map_layers):
        self._link("note", "layer", map_layers.name, True)

    def unload_map_layer(self, map_layers):
        assert self._link("describe")["name"].endswith("_Opt")
        self._link("note", "layer", map_layers.name, False)

    def get_environment_objects(self, object_type):
        return [EnvironmentObject(id=int(object_type))]

    def enable_environment_objects(self, env_objects_ids, enable):
        self._link("note", "objects", [real.CityObjectLabel.values[n].name for n in env_objects_ids], enable)

    def reset_all_traffic_lights(self):
        self._link("reset_lights")

    def get_blueprint_library(self):
        models = self._link("describe")["models"].items()
        return BlueprintLibrary(
            ActorBlueprint(id=name, attributes={"role_name": "", "number_of_wheels": str(facts[0])})
            for name, facts in models
        )

    def get_actors(self, actor_ids=None):
        return ActorList(a for a in self._link.actors() if actor_ids is None or a.id in actor_ids)

    def spawn_actor(self, blueprint, transform, attach_to=None):
        number = self._link("spawn", blueprint.id, {}, pose(transform), attach_to and attach_to.id)
        return next(iter(self.get_actors([number])))

    def tick(self):
        return self._link.absorb(self._link("tick", os.getpid())).frame

    def get_snapshot(self):
        return WorldSnapshot(**(self._link.latest or self._link("state")))

    def on_tick(self, callback):
        stream, seen = Link(self._link.host, self._link.port), [self._link("state")["frame"]]

        def listen():
            try:
                while True:
                    for frame in stream("frames", seen[0]):
                        seen[0] = frame["frame"]
                        callback(self._link.absorb(frame))
            except RuntimeError:
                return

        threading.Thread(target=listen, daemon=True).start()


class EnvironmentObject(Fields):
    id = field("id")


class TrafficManager(Fields):
    def set_synchronous_mode(self, mode_switch):
        self._link("manager", self._fields["port"], os.getpid(), mode_switch)

    def set_random_device_seed(self, value):
        self._link("manager", self._fields["port"], os.getpid(), None, value)

    def auto_lane_change(self, actor, enable):
        self._link("set", actor.id, "changes_lanes", enable)

    def set_desired_speed(self, actor, speed):
        self._link("set", actor.id, "kmh", speed)

    def set_path(self, actor, path):
        self._link("set", actor.id, "path", [(at.x, at.y) for at in path])


class Listing:
    def __init__(self, items):
        self._items = list(items)

    def __iter__(self):
        return iter(self._items)

    def __len__(self):
        return len(self._items)


class ActorList(Listing):
    def filter(self, wildcard_pattern):
        return ActorList(actor for actor in self if fnmatch(actor.type_id, wildcard_pattern))


class BlueprintLibrary(Listing):
    def filter(self, wildcard_pattern):
        return BlueprintLibrary(blueprint for blueprint in self if fnmatch(blueprint.id, wildcard_pattern))

    def find(self, id):
        return next(iter(self.filter(id)))


class ActorBlueprint(Fields):
    id = field("id")

    def has_attribute(self, name):
        return name in self._fields["attributes"]

    def get_attribute(self, name):
        return ActorAttribute(value=self._fields["attributes"][name])

    def set_attribute(self, name, value):
        assert isinstance(value, str)
        self._fields["attributes"][name] = value


class ActorAttribute(Fields):
    def as_int(self):
        return int(self._fields["value"])


class Actor(Fields):
    id, type_id, attributes = field("id"), field("type"), field("attributes")

    @property
    def bounding_box(self):
        return real.BoundingBox(real.Location(), real.Vector3D(*self._fields["extent"], 0.75))

    def get_location(self):
        return transform(*self._link("state")["poses"][str(self.id)]).location


class Vehicle(Actor):
    def set_autopilot(self, enabled, tm_port):
        self._link("manager", tm_port, os.getpid())  # as in CARLA, this makes one where there is none
        self._link("set", self.id, "autopilot", tm_port if enabled else None)

    def set_light_state(self, light_state):
        self._link("set", self.id, "lights", light_state.name)

    def apply_control(self, control):
        self._link("set", self.id, "control", [control.throttle, control.steer, control.brake])

    def get_control(self):
        return real.VehicleControl(*next(a for a in self._link("actors") if a["id"] == self.id)["control"])

    def get_physics_control(self):
        physics = real.VehiclePhysicsControl()
        physics.wheels = [real.WheelPhysicsControl(max_steer_angle=70.0)] * 4
        return physics


class TrafficLight(Actor):
    @property
    def state(self):
        return getattr(real.TrafficLightState, "Red" if self._link.latest["red"][str(self.id)] else "Green")

    def get_stop_waypoints(self):
        return [self._link.town().get_waypoint(real.Location(*self._fields["stop"]))]


class Sensor(Actor):
    def listen(self, callback):
        def deliver(frame, event):
            if "other" in event:
                other = next(actor for actor in self._link.actors() if actor.id == event["other"])
                callback(CollisionEvent(frame=frame, other_actor=other))
            else:
                lane = self._link.map.get_waypoint(real.Location(*event["at"]))
                marking = lane.right_lane_marking if event["right"] else lane.left_lane_marking
                callback(LaneInvasionEvent(frame=frame, markings=[marking]))

        self._link.sensors[self.id] = deliver

    def stop(self):
        self._link("note", "sensor stopped", self.id)
        del self._link.sensors[self.id]


class CollisionEvent(Fields):
    frame, other_actor = field("frame"), field("other_actor")


class LaneInvasionEvent(Fields):
    frame, crossed_lane_markings = field("frame"), field("markings")


class WorldSnapshot(Fields):
    frame = field("frame")

    @property
    def timestamp(self):
        return real.Timestamp(self.frame, self._fields["time"], 0.05, 0.0)

    def find(self, actor_id):
        state = self._fields["poses"].get(str(actor_id))
        return state and ActorSnapshot(state=state)


class ActorSnapshot(Fields):
    def get_transform(self):
        return transform(*self._fields["state"])

    def get_velocity(self):
        *_, yaw, speed = self._fields["state"]
        return real.Vector3D(speed * math.cos(math.radians(yaw)), speed * math.sin(math.radians(yaw)), 0.0)


if "FAKE_CARLA_PORT_FILE" in os.environ:
    for _owner, _names in NEWER.items():
        for _name in _names.split():
            delattr(globals()[_owner], _name)
