"""Runs a program's scenes in its simulator."""

from __future__ import annotations

import traceback
from contextlib import suppress
from typing import Any, Mapping
from unittest import mock

from scenic.core.distributions import RejectionException
from scenic.core.dynamics import GuardViolation, RejectSimulationException
from scenic.core.simulators import Simulation, SimulationCreationError

from ....scenarios.errors import InputError
from ...plugins.crashes import signature_of_exception
from ...plugins.user_code import describe_failure
from .compiling import Compiled
from .program import MODEL, SCENE, Program, RejectedError
from .recorder import Recorder, object_names

_REJECTIONS = (RejectSimulationException, RejectionException, GuardViolation, SimulationCreationError)
_USUAL_STEP_S = 0.1
_DRIVE_S = 60.0
_ON_NEWTONIAN = "To run it without that simulator, write --backend scenic:newtonian."


class Runner:
    def __init__(self, task: dict[str, Any]) -> None:
        self._task, self._compiled = task, Compiled(task)
        self._scenario = scenario = self._compiled.scenario
        if scenario.simulator is None:
            raise InputError(f"{task['file']}: its model names no simulator. {_ON_NEWTONIAN}")
        self._names = object_names(
            scenario.objects, [vars(scenario.dynamicScenario), *self._compiled.namespaces.values()]
        )
        self._program = Program(self._compiled, task["reserved"], task["wanted"])
        self._simulator: Any = None

    def description(self) -> dict[str, Any]:
        program, maps = self._program, self._compiled.maps
        return {
            "variables": program.variables,
            "places": {name: slot.place for name, slot in program.slots.items()},
            "closed": [name for name, slot in program.slots.items() if slot.draw.is_closed],
            "shares": [name for name, slot in program.slots.items() if slot.draw.form == "share"],
            "of_model": [SCENE, *(name for name, slot in program.slots.items() if slot.place == MODEL)],
            "left_to_the_seed": program.left_to_the_seed,
            "files": self._compiled.files,
            "map": str(maps[0]) if maps else None,
            "bodies_overlap": "NewtonianSimulator" in self._scenario.simulator.__code__.co_names,
        }

    def connect(self) -> None:
        params = self._scenario.params
        if isinstance(params.get("port"), int):
            params["port"] += self._task["port_offset"]
        if "map" in params and self._compiled.maps:  # as it was found
            params["map"] = self._compiled.maps[0]
        try:
            self._simulator = self._scenario.getSimulator()
        except Exception as error:
            said = describe_failure(error)
            raise InputError(
                f"{self._task['file']}: its simulator did not start: {said}. {_ON_NEWTONIAN}"
            ) from None

    def close(self) -> None:
        if self._simulator is not None:
            with suppress(Exception):
                self._simulator.destroy()

    def reply(self, values: Mapping[str, Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """As that of a function's host. A run that is rejected, or fails, has the trace of what went before."""
        is_flat = self._scenario.compileOptions.mode2D or bool(self._compiled.maps)
        recorder = Recorder(self._names, is_flat)
        reply: dict[str, Any] = {}
        answer: dict[str, Any] = {"values": {}, "rejection": None, "is_whole": False}
        try:
            self._simulate(self._program.scene(values, keywords["seed"], self._task["tries"]), recorder)
            answer.update(values={**self._program.outcomes, **recorder.single_values()}, is_whole=True)
        except RejectedError as rejected:
            answer["rejection"] = str(rejected)
        except _REJECTIONS as error:
            answer["rejection"] = f"Scenic rejected the simulation: {str(error) or type(error).__name__}"
        except InputError as error:
            reply = {"error": str(error)}
        except (Exception, SystemExit) as error:
            passed = {frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)}
            is_programs = not passed.isdisjoint(self._compiled.files)  # or else it is the simulator's
            reply = {"error": describe_failure(error), "crash": is_programs and signature_of_exception(error)}
        return {**reply, "answer": {**answer, "trace": recorder.trace()}}

    def _simulate(self, scene: Any, recorder: Recorder) -> None:
        if self._simulator is None:
            self.connect()
        record = Simulation.recordCurrentState

        def recording(simulation: Any) -> None:
            record(simulation)
            recorder.note(simulation)

        with mock.patch.object(Simulation, "recordCurrentState", recording):
            self._simulator.createSimulation(
                scene, maxSteps=self._most_steps(), name="test", timestep=None, enableReplay=False
            )

    def _most_steps(self) -> int | None:
        """A program with a time limit of its own is not cut short."""
        if self._task["drive_s"] is None and self._scenario.dynamicScenario._timeLimit is not None:
            return None
        step_s = getattr(self._simulator, "timestep", None) or _USUAL_STEP_S
        return max(round((self._task["drive_s"] or _DRIVE_S) / step_s), 1)
