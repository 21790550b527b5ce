"""Keeps CARLA's real Traffic Manager from starting, in the tests' process and every Python that it starts.

That one connects a socket to an outside address, to learn the machine's own. So as `carla` is imported, the
three calls that start it are replaced: the stand-in server does its work. The rest of the wheel stays as it is.
"""

import os
import sys


class Guard:
    """An import hook, since few processes need `carla`."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != "carla":
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path)
        if spec and spec.loader:
            load = spec.loader.exec_module
            spec.loader.exec_module = lambda carla: (load(carla), disarm(carla))
        return spec


class StandInManager:
    server_port = None  # of the latest client

    def __init__(self, port):
        self._port = port
        self._tell("manager", os.getpid())

    def set_synchronous_mode(self, mode_switch):
        self._tell("manager", os.getpid(), mode_switch)

    def set_random_device_seed(self, value):
        self._tell("manager_seed", value)

    def auto_lane_change(self, actor, enable):
        self._tell("autopilot", actor.id, {"changes_lanes": enable})

    def set_desired_speed(self, actor, speed):
        self._tell("autopilot", actor.id, {"kmh": speed})

    def set_path(self, actor, path):
        self._tell("autopilot", actor.id, {"path": [(at.x, at.y, at.z) for at in path]})

    def _tell(self, name, *arguments):
        import socket

        import msgpack

        try:
            with socket.create_connection(("127.0.0.1", self.server_port), 5) as server:
                server.sendall(msgpack.packb([0, 0, name, [[False], self._port, *arguments]]))
                server.recv(2**16)
        except OSError:
            raise RuntimeError("time-out of 5000ms while waiting for the simulator") from None


def disarm(carla):
    from pathlib import Path

    connect = carla.Client.__init__

    def connect_on_loopback(client, host, port, *threads):
        if "STAND_IN_PORT_FILE" in os.environ:  # a fake container has no network of its own
            where = Path(os.environ["STAND_IN_PORT_FILE"])
            if not where.exists():
                raise RuntimeError("time-out of 0ms while waiting for the simulator")
            host, port = "127.0.0.1", int(where.read_text())
        assert host == "127.0.0.1", "tests keep to loopback"
        StandInManager.server_port = port
        connect(client, host, port, *threads)

    def set_autopilot(vehicle, enabled=True, tm_port=8000):
        StandInManager(tm_port)._tell("autopilot", vehicle.id, {"enabled": enabled})

    def refuse(*_):
        raise AssertionError("SetAutopilot would start the real Traffic Manager")

    carla.Client.__init__ = connect_on_loopback
    carla.Client.get_trafficmanager = lambda client, port=8000: StandInManager(port)
    carla.Vehicle.set_autopilot = set_autopilot
    carla.command.SetAutopilot = refuse
    if "STAND_IN_PORT_FILE" in os.environ:  # Pylot's CARLA 0.9.10 lacks these
        del carla.TrafficLight.get_stop_waypoints, carla.TrafficLight.get_opendrive_id
        del carla.World.load_map_layer, carla.World.unload_map_layer, carla.World.set_pedestrians_seed
        del carla.World.get_environment_objects, carla.World.enable_environment_objects
        del StandInManager.set_path, StandInManager.set_desired_speed, StandInManager.set_random_device_seed


sys.meta_path.insert(0, Guard)
