"""Talking to a CARLA server, and to Hairpin, which reads marked lines on stdout and a JSON file."""

import json
import re
import sys
import threading
import time
from pathlib import Path
from typing import Any, Dict

import carla

from .route import StagingError
from .scene import set_weather

_HEALTH_LIMIT_S = 20.0


class Reporter:
    """`stopped` is set when Hairpin closes this process's input."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._last_beat = 0.0
        self.stopped = threading.Event()
        threading.Thread(target=self._await_stop, daemon=True).start()

    def say(self, stage: str) -> None:
        print("hairpin: " + stage, flush=True)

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
            return client
        except RuntimeError:
            reporter.beat("waiting for the server")
            if time.monotonic() >= deadline or reporter.stopped.wait(0.2):
                raise


def require_health(client: Any, world: Any) -> None:
    """Raises RuntimeError unless the server's main loop still answers."""
    client.set_timeout(_HEALTH_LIMIT_S)
    client.get_world().get_settings()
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


def play_recording(client: Any, order: Dict[str, Any], name: str, reporter: Reporter) -> None:
    contents = client.show_recorder_file_info(name, False)
    length = re.search(r"Duration: ([\d.]+)", contents)
    if not length:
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


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, StagingError) else "{}: {}".format(type(error).__name__, error)
