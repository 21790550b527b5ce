"""One job on a CARLA server, in a process of its own, since the client can abort: `TASK ORDER.json`."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import carla

from ....scenarios.errors import HairpinError
from ...drivers.command import StackFailedError
from .drivers import driver_for
from .in_container.meter import Meter
from .in_container.route import StagingError
from .in_container.scene import Cast, set_weather, show_part
from .in_container.server import (
    Reporter,
    as_result,
    connect,
    play_recording,
    set_synchronous,
    start_recording,
)
from .stage import Stage

_SETTLING_STEPS = 20  # vehicles are spawned above the road
_TIDYING_LIMIT_S = 5.0


def probe(client: Any, order: dict[str, Any]) -> dict[str, Any]:
    client.set_timeout(order["rpc_timeout_s"])
    found = {"client": client.get_client_version(), "server": client.get_server_version()}
    if order["check_version"] and found["client"] != found["server"]:
        return found  # any more could abort this process
    world = client.get_world()
    return found | {
        "towns": [name.rpartition("/")[2] for name in client.get_available_maps()],
        "synchronous": world.get_settings().synchronous_mode,
        "vehicles": len(world.get_actors().filter("vehicle.*")),
    }


def drive(
    client: Any, order: dict[str, Any], folder: Path, reporter: Reporter, tidy: ExitStack
) -> dict[str, Any]:
    undo = _Undo(tidy, client, min(_TIDYING_LIMIT_S, order["rpc_timeout_s"]))
    world, by_layer = _load_town(client, order)
    reporter.reach("town")
    cast = Cast(client, world, order)
    undo(lambda: client.apply_batch_sync([carla.command.DestroyActor(n) for n in cast.spawned[::-1]]))
    undo(lambda: set_synchronous(world, 0.0))
    set_synchronous(world, order["step_s"])
    traffic = None
    if order["traffic"] or not (order["function"] or order["command"]):
        traffic = client.get_trafficmanager(order["traffic_port"])
        undo(lambda: traffic.set_synchronous_mode(False))
        traffic.set_synchronous_mode(True)
        traffic.set_random_device_seed(order["seed"])
    world.set_pedestrians_seed(order["seed"])
    set_weather(world, order)
    for part in order["hidden"]:
        undo(lambda part=part: show_part(world, part, True, by_layer))
        show_part(world, part, False, by_layer)

    if order["recording"]:
        undo(client.stop_recorder)
        cast.notes += start_recording(client, order["recording_places"], reporter, in_full=True)
    cast.spawn()
    stage = Stage(client, world, cast, order, folder, reporter)
    for _ in range(_SETTLING_STEPS):
        stage.tick()
    reporter.reach("spawn")
    meter = Meter(world, cast, order, folder, reporter)
    meter.attach_sensors()
    for sensor in meter.sensors:
        undo(sensor.stop)

    failure = None
    try:
        driver = driver_for(stage, meter, traffic, tidy)
        world.reset_all_traffic_lights()
        cast.start_traffic()
        while not meter.ending:
            meter.record(snapshot := stage.tick())
            driver.step(snapshot)
        if not meter.arrived:
            driver.at_time_limit()
    except StackFailedError as failed:
        stage.require_innocence()
        failure = failed
    # Sensor data travel apart from the ticks. One more lets those of the last step arrive.
    last = stage.tick()
    if not meter.steps:
        meter.record(last)
    if failure is None:
        return meter.result(meter.ending or "time")
    return meter.result("stack", str(failure)) | {"crash": failure.signature}


class _Undo:
    """Steps of tidying up, taken in reverse on every way out. Once the server is gone, the rest is skipped."""

    def __init__(self, tidy: ExitStack, client: Any, limit_s: float) -> None:
        self._tidy, self._client, self._limit_s, self._server_gone = tidy, client, limit_s, False

    def __call__(self, step: Callable[..., object]) -> None:
        self._tidy.callback(self._take, step)

    def _take(self, step: Callable[[], object]) -> None:
        try:
            if not self._server_gone:
                self._client.set_timeout(self._limit_s)
                step()
        except RuntimeError as error:
            self._server_gone = "time-out" in str(error)
            print(f"While tidying up: {error}", file=sys.stderr)


def _load_town(client: Any, order: dict[str, Any]) -> tuple[Any, bool]:
    """A new world, and whether its scenery is to be hidden by layers."""
    if (old := client.get_world()).get_settings().synchronous_mode:  # left so by a client that was killed
        set_synchronous(old, 0.0)
    layered = order["town"] + "_Opt"
    by_layer = order["layers"] and layered in (n.rpartition("/")[2] for n in client.get_available_maps())
    return client.load_world(layered if by_layer else order["town"]), by_layer


def main() -> None:
    """The client can abort as it tidies up or is freed. So the result goes first, and the client is never freed."""
    task, order_file = sys.argv[1], Path(sys.argv[2])
    order, folder = json.loads(order_file.read_bytes()), order_file.parent
    reporter = Reporter(folder)
    with suppress(KeyboardInterrupt), ExitStack() as tidy:
        result: dict[str, Any] = {}
        try:
            client = (
                carla.Client(order["host"], order["port"]) if task == "probe" else connect(order, reporter)
            )
            if task == "probe":
                result = probe(client, order)
            elif task == "show":
                play_recording(client, order, order["recording_places"], reporter)
            else:
                result = drive(client, order, folder, reporter, tidy)
        except (StagingError, RuntimeError, HairpinError) as error:
            result = as_result(error)
        reporter.hand_in(result)
    sys.stderr.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
