"""`pylot`: Pylot and its own CARLA in a new container for each test, since its processes outlive Ctrl-C."""

import math
import os
import re
import secrets
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ....scenarios.errors import BackendUnusableError, InputError
from ....scenarios.plugin import BackendSetup, Check, Preview
from ....scenarios.variables import Scenario
from ...process.child import Program, run_program
from ...process.watch import SpoiltRunError, Watch
from ..logs import RECORDING, next_folder
from ..supervised import require
from .orders import with_fixed
from .pylot_container import (
    CARLA_PORT,
    EVENT_LOG,
    FLAG_FILE,
    PYLOT_LOG,
    RESULTS,
    SCREEN_KEY,
    STEP_LOG,
    TRAFFIC_PORT,
    Container,
    PylotOptions,
    archive,
    flag_file,
)
from .result import Steps
from .town import ORDER, TownBackend, order_text, read_result, stored_order

_TEAR_DOWN_LIMIT_S = 60.0
_PAPERS_EVENT_LOG = f"{STEP_LOG}_ex.log"

_NUMBER = r"(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)"
_STEP = re.compile(",".join(f"{name}:{_NUMBER}" for name in ("DfC", "DfV", "DfP", "DfM", "DT")))
_EVENT = re.compile(r"^\d+,(\d+),(?:collision|invasion),(\w+)(?:,[^\n]*)?$", re.MULTILINE)


class PylotBackend(TownBackend):
    Options = PylotOptions
    title = "Pylot in CARLA"
    stack_log = "pylot-output.log"

    def __init__(self, setup: BackendSetup) -> None:
        self._options = options = PylotOptions.parse(setup.options, "backend pylot")
        if setup.argument:
            raise InputError(
                f"--backend pylot:{setup.argument}: takes no argument. Set options with --config."
            )
        super().__init__(setup, "pylot", options)
        why = "Pylot's CARLA 0.9.10 cannot hide scenery without other `builds`"
        self.space, self.fixed = with_fixed(setup.space, options.unchangeable, why)
        self._task = "follow" if options.profile == "paper" else "observe"
        self.other_logs = (PYLOT_LOG, EVENT_LOG) if self._task == "observe" else (STEP_LOG,)
        self._inputs(self.order({}, 0))  # a clash of flags shows now
        if not setup.offline:
            require([*self._container().essentials(), self.disk_check()])

    def order(self, scenario: Scenario, seed: int) -> dict[str, Any]:
        return super().order(scenario, seed) | {
            "host": "localhost",
            "port": CARLA_PORT,
            "traffic_port": TRAFFIC_PORT,
            "trust_spawn_points": True,  # the routes are defined by those of this very CARLA
            "derive_starts": False,
            "drive_wall_s": self._options.drive_wall_s,
        }

    def drive(self, order: dict[str, Any], folder: Path, watch: Watch) -> dict[str, Any]:
        if order["hidden"] and self._options.build_without(order["hidden"]) is None:
            raise InputError(f"pylot cannot hide the {' and '.join(order['hidden'])} without other `builds`.")
        (folder / ORDER).write_text(order_text(order))
        ending = self._attend(self._container(order), self._task, self._inputs(order), folder, watch)
        try:
            result = read_result(folder)
        except SpoiltRunError as spoilt:
            raise type(spoilt)(f"{spoilt} {ending or ''}".strip()) from None
        if result["stack_failure"] and ending:
            result["stack_failure"] = ending
        if self._task == "follow":
            result["watched_steps"], result["steps"] = result.get("steps"), read_steps(folder / STEP_LOG)
            logged, start_s = read_events(folder / _PAPERS_EVENT_LOG), result.get("started_s", 0.0)
            result["felt"] = [kind for _, kind in logged]
            result["events"] = result.get("events", []) + [
                [max(at - start_s, 0), k, None] for at, k in logged
            ]
            if "adjacent" in order["traffic"] and order["spawn_points"]["adjacent"] is None:
                result["notes"].append("This road has no lane for the adjacent vehicle.")
        elif result["frames"]:
            # Pylot drives on after the goal. Of its events, only red lights escape the observer's sensors.
            start_s = result["started_s"]
            events = read_events(folder / EVENT_LOG, start_s + result["frames"][-1][0])
            result["events"] += [[at - start_s, kind, None] for at, kind in events if kind == "red_light"]
        return result

    def logged(self, folder: Path) -> tuple[Steps, set[str]]:
        steps, events = super().logged(folder)
        if self._task == "follow":
            with suppress(SpoiltRunError):
                steps = read_steps(folder / STEP_LOG)
            return steps, events | {kind for _, kind in read_events(folder / _PAPERS_EVENT_LOG)}
        if steps and steps[-1][-1] >= 0:  # once it has arrived, a red light may lie beyond the goal
            events |= {kind for _, kind in read_events(folder / EVENT_LOG)} & {"red_light"}
        return steps, events

    def preview(self, scenario: Scenario, seed: int) -> Preview:
        order = self.order(scenario, seed)
        box, folder = self._container(order), next_folder(self.setup.folder or Path("runs"), scenario, seed)
        opening = [box.start(), box.is_running(), box.unpack(), box.server(), box.observer(self._task, ORDER)]
        files = {f"{RESULTS}/{name}": content.decode() for name, content in self._inputs(order).items()}
        return Preview([*opening, box.pylot(), box.collect(folder), box.remove()], files)

    def examine(self) -> Iterator[Check]:
        box = self._container()
        yield from (essentials := list(box.essentials()))
        if all(check.status == "ok" for check in essentials):
            yield from box.trials()
        yield self.disk_check()

    def show_recording(self, kept: Path) -> None:
        if not (kept / RECORDING).is_file():
            raise InputError(f"{kept}: holds no recording. Run the test again, without --recording.")
        if not (display := os.environ.get("DISPLAY")):
            raise InputError(
                "--recording: CARLA needs a screen, and DISPLAY is not set. Run this on a desktop."
            )
        order = stored_order(kept)
        files = {ORDER: order_text(order).encode(), RECORDING: (kept / RECORDING).read_bytes()}
        with tempfile.TemporaryDirectory(prefix="hairpin-") as scratch:
            try:
                watch = self.watch(None, self._options.stall_s)
                # This container alone gets the key to the screen, which stays closed to all others.
                files[SCREEN_KEY] = run_program(["xauth", "extract", "-", display], watch).stdout.tail
                self._attend(self._container(order, display), "show", files, Path(scratch), watch)
                read_result(Path(scratch))
            except SpoiltRunError as failure:
                raise BackendUnusableError(
                    f"The recording could not be played: {failure} "
                    "If the window does not open, check that `xauth list $DISPLAY` shows a key."
                ) from None

    def _container(self, order: Mapping[str, Any] | None = None, display: str | None = None) -> Container:
        build = self._options.build_without(order["hidden"]) if order else None
        name = f"hairpin-pylot-{self.setup.rig}-{secrets.token_hex(4)}"
        return Container(self._options, self.setup.rig, name, build, display)

    def _inputs(self, order: Mapping[str, Any]) -> dict[str, bytes]:
        return {ORDER: order_text(order).encode(), FLAG_FILE: flag_file(order, self._options).encode()}

    def _attend(
        self, box: Container, task: str, files: Mapping[str, bytes], folder: Path, watch: Watch
    ) -> str | None:
        """Start, wait until ready, run, collect and tear down. Returns how Pylot ended, if it did so itself."""
        with ExitStack() as running:

            def launch(command: Sequence[str], log: str, **more: Any) -> Program:
                return running.enter_context(Program(command, log=folder / log, **more))

            shell = launch(box.start(), "container.log")
            running.callback(_whatever_happened, box.remove())
            watch.until(
                lambda: shell.ended or run_program(box.is_running(), watch).stdout.text.strip() == "true"
            )
            if shell.ended:
                raise SpoiltRunError(f"the container {shell.obituary()}")
            if (unpacking := run_program(box.unpack(), watch, archive(files))).exit_code != 0:
                raise SpoiltRunError(f"copying into the container {unpacking.obituary()}")
            running.callback(_whatever_happened, box.collect(folder))
            server = launch(box.server(), "server.log", given=b"")
            observer = launch(box.observer(task, ORDER), "observer.log", on_output=watch.progress)

            def await_observer(or_else: Program | None = None, said: bytes | None = None) -> None:
                programs = [observer, server, or_else or observer]
                watch.until(
                    lambda: any(p.ended for p in programs) or (said and said in observer.stdout.tail),
                    observer.news,
                )
                if server.ended:
                    stage = "while starting, " if b"hairpin: ready" not in observer.stdout.tail else ""
                    raise SpoiltRunError(f"{stage}the server {server.obituary()}")

            ending = None
            await_observer(said=b"hairpin: ready\n")
            if not observer.ended:
                pylot = launch(box.pylot(), self.stack_log, given=b"")
                await_observer(pylot)
                if pylot.ended:
                    ending = f"Pylot {pylot.obituary()}"
                    observer.close_input()  # it then checks the server, and hands in what it has
                    await_observer()
            if observer.exit_code != 0:
                raise SpoiltRunError(f"the observer {observer.obituary()}")
            return ending


def read_steps(path: Path) -> list[list[float]]:
    """Up to the arrival. A last line without its two last decimals was cut off as Pylot was stopped."""
    if not path.is_file():
        raise SpoiltRunError("Pylot wrote no log of its steps")
    steps = []
    *lines, last = path.read_text("utf-8", "replace").split("\n")
    for number, line in enumerate([*lines, last] if re.search(r"DT:-?\d+\.\d\d", last) else lines, start=1):
        if found := _STEP.search(line):
            steps.append([float(value) for value in found.groups()])
            if steps[-1][-1] < 0:
                break
        elif "DfC:" in line:
            raise SpoiltRunError(f"line {number} of Pylot's log is damaged: {line[-100:]!r}")
    return steps


def read_events(path: Path, until_s: float = math.inf) -> list[tuple[float, str]]:
    """The simulated time and kind of each collision and invasion. Without any, there may be no file."""
    rows = _EVENT.findall(path.read_text("utf-8", "replace")) if path.is_file() else []
    return [(int(time_ms) / 1000, kind) for time_ms, kind in rows if int(time_ms) / 1000 <= until_s]


def _whatever_happened(command: Sequence[str]) -> None:
    """Collecting and removing go on after the time limit, and after Ctrl-C."""
    with suppress(SpoiltRunError):
        run_program(command, Watch(_TEAR_DOWN_LIMIT_S))
