"""Talking to a CARLA server, and to Hairpin, which reads marked lines on stdout and a JSON file."""

import json
import re
import sys
import threading
import time
from pathlib import Path
from typing import Any, Dict, List, Sequence, Set

import carla

from .route import StackSetUpError, StagingError
from .scene import set_weather

_HEALTH_LIMIT_S = 20.0
_LONGEST_PAUSE_S = 4.0  # a client gives up after 5 s, unless it is told otherwise


class Reporter:
    """`stopped` is set when Hairpin closes this process's input."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._last_beat = 0.0
        self._reached: Set[str] = set()
        self.stopped = threading.Event()
        threading.Thread(target=self._await_stop, daemon=True).start()

    def say(self, stage: str) -> None:
        print("hairpin: " + stage, flush=True)

    def reach(self, step: str) -> None:
        """For `doctor --drive`, which names the first step that a run did not get past."""
        if step not in self._reached:
            self._reached.add(step)
            self.say("passed " + step)

    def beat(self, doing: str) -> None:
        """A sign of life for the watchdog, about once a second."""
        if time.monotonic() - self._last_beat >= 1.0:
            self._last_beat = time.monotonic()
            self.say(doing)

    def hand_in(self, result: Dict[str, Any]) -> None:
        draft = self._folder / "result.draft"
        draft.write_text(json.dumps(result))
        draft.replace(self._folder / "result.json")

    def _await_stop(self) -> None:
        # Unbuffered, since Python cannot shut down while a thread holds the lock of sys.stdin.
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as unbuffered:
            unbuffered.read()
        self.stopped.set()


def connect(order: Dict[str, Any], reporter: Reporter, patience_s: float = 0.0) -> Any:
    """A client whose server has answered. One that is still starting gets `patience_s`."""
    deadline = time.monotonic() + patience_s
    while True:
        try:
            client = carla.Client(order["host"], order["port"])
            client.set_timeout(5.0 if patience_s else order["rpc_timeout_s"])
            client.get_server_version()
            client.get_world()
            client.set_timeout(order["rpc_timeout_s"])
            reporter.reach("server")
            return client
        except RuntimeError:
            reporter.beat("waiting for the server")
            if time.monotonic() >= deadline or reporter.stopped.wait(0.2):
                raise


def longest_pause_s(order: Dict[str, Any]) -> float:
    """A server that stands still for longer may be why a stack fails."""
    return float(min(_LONGEST_PAUSE_S, order["stack_stall_s"]))


def require_health(client: Any, world: Any, order: Dict[str, Any]) -> None:
    """Raises unless the server's main loop answers at once, and in the same episode."""
    client.set_timeout(min(_HEALTH_LIMIT_S, order["rpc_timeout_s"]))
    began = time.monotonic()
    client.get_world().get_settings()
    if time.monotonic() - began > _LONGEST_PAUSE_S:
        raise StagingError("The server stood still while the stack waited for it.")
    require_episode(client, world)


def require_episode(client: Any, world: Any) -> None:
    if client.get_world().id != world.id:
        raise StagingError("Another client has loaded another town, or the same one anew, during the run.")


def set_synchronous(world: Any, step_s: float) -> None:
    """A step of 0 lets the world run freely again."""
    settings = world.get_settings()
    settings.synchronous_mode = step_s > 0
    settings.fixed_delta_seconds = step_s
    world.apply_settings(settings)


def start_recording(
    client: Any, places: Sequence[str], reporter: Reporter, in_full: bool = False
) -> List[str]:
    """At the first of the places where the server can write. Returns a note if there is none."""
    for place in places:
        if client.start_recorder(place, in_full):
            reporter.say("recording to " + place)
            return []
    return ["The server cannot write the recording {}.".format(places[-1])]


def play_recording(client: Any, order: Dict[str, Any], places: Sequence[str], reporter: Reporter) -> None:
    for name in places:
        contents = client.show_recorder_file_info(name, False)
        length = re.search(r"Duration: ([\d.]+)", contents)
        if length:
            break
    else:
        raise StagingError("The server cannot read the recording {}: {}".format(name, contents.strip()[:200]))
    hero = re.search(
        r"Create (\d+): vehicle\S* [^\n]*\n(?:(?! Create)[^\n]*\n)*? *role_name = hero", contents
    )
    # The replayer would load the town too, but that would undo the weather.
    town = re.search(r"Map: (\S+)", contents)
    set_weather(client.load_world(town.group(1) if town else order["town"]), order)
    client.replay_file(name, 0.0, 0.0, int(hero.group(1)) if hero else 0)
    deadline = time.monotonic() + float(length.group(1))
    while time.monotonic() < deadline and not reporter.stopped.wait(0.1):
        reporter.beat("playing")


def as_result(error: BaseException) -> Dict[str, Any]:
    said = str(error) if isinstance(error, StagingError) else "{}: {}".format(type(error).__name__, error)
    return {"error": said, "of_the_stack": isinstance(error, StackSetUpError)}
