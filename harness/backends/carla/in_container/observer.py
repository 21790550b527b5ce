"""Runs beside Pylot in its container: `python3 -m in_container.observer TASK ORDER.json`. Only Pylot ticks.

`observe` stages the scene for unmodified Pylot and measures it. `follow` reads the log of the paper's
Pylot, which does both itself, and watches its scene. `show` plays a recording.
"""

import json
import os
import queue
import re
import sys
import time
from pathlib import Path
from typing import Any, Dict, Optional

from .meter import Meter
from .route import StackSetUpError, StagingError
from .scene import Cast, set_weather
from .server import (
    Reporter,
    as_result,
    connect,
    play_recording,
    require_episode,
    require_health,
    start_recording,
)

RECORDING, PYLOT_LOG, STEP_LOG, FINISHED = "recording.log", "pylot.log", "steps", "finished.txt"
_WAITING = "Waiting for the scenario to be ready"
_SURELY_WAITING_S = 10.0  # Pylot ticks to 4 s before it looks for the hero
_STEPS_AT_THE_WHEEL = 40  # Pylot ticks a little further before it sees the hero, and then starts up
_LOOK_EVERY_S = 0.2


class Patience:
    """Tells a Pylot that never got going, which is the rig's fault, from one that died at the wheel."""

    def __init__(self, order: Dict[str, Any], reporter: Reporter) -> None:
        self._order, self._reporter = order, reporter
        self._started = self._last_progress = time.monotonic()

    def progress(self) -> None:
        self._last_progress = time.monotonic()

    def failure(self, driving: bool) -> Optional[str]:
        self._reporter.beat("driving" if driving else "waiting for Pylot")
        now, order = time.monotonic(), self._order
        if self._reporter.stopped.is_set():
            if not driving:
                raise StackSetUpError("Pylot ended before it drove.")
            return "Pylot ended"
        if not driving and now - self._started > order["startup_s"]:
            raise StackSetUpError("Pylot did not start to drive within {:g} s.".format(order["startup_s"]))
        if driving and now - self._last_progress > order["stack_stall_s"]:
            return "Pylot made no step for {:g} s".format(order["stack_stall_s"])
        return None


def observe(client: Any, order: Dict[str, Any], folder: Path, reporter: Reporter) -> Dict[str, Any]:
    world = client.load_world(order["town"])
    reporter.reach("town")
    set_weather(world, order)
    cast = Cast(client, world, order)
    snapshots: Any = queue.Queue()
    world.on_tick(snapshots.put)
    reporter.say("ready")
    patience = Patience(order, reporter)
    _await_pylot(world, folder, patience, reporter)

    cast.notes += start_recording(client, [str(folder / RECORDING)], reporter)
    cast.spawn()
    reporter.reach("spawn")
    cast.start_traffic()  # only now does Pylot's Traffic Manager exist, which its ticks step
    meter = Meter(world, cast, order, folder, reporter)
    meter.attach_sensors()
    failure, moving_since, last_frame = None, None, None
    while not meter.ending and not failure:
        driving = meter.steps >= _STEPS_AT_THE_WHEEL
        if last_frame is None and reporter.stopped.is_set():
            last_frame = world.get_snapshot().frame
        try:
            snapshot = snapshots.get(timeout=_LOOK_EVERY_S)
            require_episode(client, world)
            meter.record(snapshot)
            patience.progress()
            reporter.beat("driving")
            # A Pylot that ends may leave the world running freely, so the frames need not stop.
            if last_frame is not None and snapshot.frame >= last_frame and not meter.arrived:
                failure = patience.failure(driving)
        except queue.Empty:
            require_episode(client, world)
            failure = patience.failure(driving)
        moving_since = moving_since or (time.monotonic() if driving else None)
        if moving_since and time.monotonic() - moving_since > order["drive_wall_s"]:
            break
    _finish(client, world, order)
    return meter.result("stack" if failure else meter.ending or "time", failure)


def _await_pylot(world: Any, folder: Path, patience: Patience, reporter: Reporter) -> None:
    ticking_since = None
    while _WAITING not in _text(folder / PYLOT_LOG):
        patience.failure(False)
        if world.get_settings().synchronous_mode:  # in case that its log says it otherwise, or elsewhere
            now_s = world.get_snapshot().timestamp.elapsed_seconds
            ticking_since = now_s if ticking_since is None else ticking_since
            if now_s - ticking_since >= _SURELY_WAITING_S:
                return
        reporter.stopped.wait(_LOOK_EVERY_S / 4)


class Onlooker:
    """Takes the frames of the scene that the paper's Pylot has staged, for the trace and for overlapping boxes."""

    def __init__(self, client: Any, order: Dict[str, Any], folder: Path, reporter: Reporter) -> None:
        self.world = client.get_world()
        reporter.reach("town")
        reporter.reach("spawn")
        # Only now, since a recording ends when a town is loaded. It takes in the actors that exist.
        self._notes = start_recording(client, [str(folder / RECORDING)], reporter)
        self._snapshots: Any = queue.Queue()
        self._meter: Optional[Meter] = None
        try:
            cast = Cast(client, self.world, order)
            cast.adopt()
            self._meter = Meter(self.world, cast, order, folder, reporter)
            self.world.on_tick(self._snapshots.put)
        except StagingError as error:  # Pylot's own log has the measures
            self._notes.append("This run has no trace. {}".format(error))

    def catch_up(self) -> None:
        while self._meter and not self._meter.arrived and not self._snapshots.empty():
            self._meter.record(self._snapshots.get())

    def result(self, ending: str, failure: Optional[str]) -> Dict[str, Any]:
        seen = self._meter.result(ending, failure) if self._meter and self._meter.steps else {}
        return dict(seen, ending=ending, stack_failure=failure, notes=self._notes)


def follow(client: Any, order: Dict[str, Any], folder: Path, reporter: Reporter) -> Dict[str, Any]:
    reporter.say("ready")
    patience = Patience(order, reporter)
    steps, failure, moving_since, ending, onlooker = "", None, None, None, None
    while not ending:
        reporter.stopped.wait(_LOOK_EVERY_S)
        before, steps = steps, _text(folder / STEP_LOG)
        if steps != before:
            patience.progress()
            moving_since = moving_since or time.monotonic()
            onlooker = onlooker or Onlooker(client, order, folder, reporter)
        if onlooker:
            require_episode(client, onlooker.world)
            onlooker.catch_up()
        if (folder / FINISHED).exists() or re.search(r"DT:-\d+\.\d\d", steps):
            ending = "arrived"
        elif moving_since and time.monotonic() - moving_since > order["drive_wall_s"]:
            ending = "time"
        else:
            failure = patience.failure(bool(steps))
            ending = failure and "stack"
    _finish(client, onlooker.world if onlooker else client.get_world(), order)
    return (
        onlooker.result(ending, failure)
        if onlooker
        else {"ending": ending, "stack_failure": None, "notes": []}
    )


def _finish(client: Any, world: Any, order: Dict[str, Any]) -> None:
    client.stop_recorder()  # this does not wait, so without a call after it the file may be copied unfinished
    require_health(client, world, order)


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""


def main() -> None:
    task, order_file = sys.argv[1], Path(sys.argv[2]).resolve()
    order, folder = json.loads(order_file.read_text()), order_file.parent
    reporter = Reporter(folder)
    for name in (FINISHED, STEP_LOG, STEP_LOG + "_ex.log", PYLOT_LOG):  # an image may hold an old run's
        if (folder / name).exists():
            (folder / name).unlink()
    result: Dict[str, Any] = {}
    try:
        client = connect(order, reporter, order["startup_s"])
        if task == "show":
            play_recording(client, order, [str(folder / RECORDING)], reporter)
        else:
            result = {"observe": observe, "follow": follow}[task](client, order, folder, reporter)
    except (StagingError, RuntimeError) as error:
        result = as_result(error)
    reporter.hand_in(result)
    os._exit(0)  # the client's threads can hang or crash an orderly exit


if __name__ == "__main__":
    main()
