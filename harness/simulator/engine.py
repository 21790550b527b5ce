"""Runs batches of scenarios: stages them as worlds, steps them on a device, and reads the measures."""

import time
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ...scenarios.errors import InputError, unknown_name
from ...scenarios.trace import Trace
from ...scenarios.variables import Floats
from . import cpu
from .arithmetic import F
from .layout import CAREFUL_DRIVER, OWN_DRIVER, PYLOT_DRIVER, STEP_S, WIDTH, Blocks, Rules
from .own_driver import OwnDriver
from .profile import Profile
from .scene import Columns, Scene, column
from .tracing import build_trace

Device = Literal["cpu", "cuda"]
DEVICES = ("cpu", "cuda")
_BUILT_IN_DRIVERS = {"pylot": PYLOT_DRIVER, "careful": CAREFUL_DRIVER}
#: Worlds in memory at once: 60 MB, and enough to fill a large GPU.
_WORLDS_AT_ONCE = 2**17


@dataclass
class Results:
    """`columns` has the measures and `duration_s`; they are NaN in the rows that `errors` names."""

    columns: dict[str, Floats]
    errors: dict[int, str] = field(default_factory=dict)
    steps: int = 0
    stepping_s: float = 0.0


class Engine:
    def __init__(
        self,
        scene: Scene,
        driver: str | None = None,
        device: Device = "cpu",
        threads: int | None = None,
        compile_driver: bool = True,
    ) -> None:
        self.scene = scene
        self.driver = driver or scene.default_driver
        self.device = device
        self.threads = threads or cpu.available_threads()
        self.own_driver: OwnDriver | None = None
        if device not in DEVICES:
            raise unknown_name("device", device, DEVICES, "--device")
        if self.driver.startswith("python:"):
            if device == "cuda":
                raise InputError(
                    "--device cuda runs the built-in drivers only. Use --device cpu for your own."
                )
            self.own_driver = OwnDriver(self.driver.removeprefix("python:"), compile_driver)
        elif self.driver.startswith("command:"):
            raise InputError("--driver: sim cannot run a command: driver. Use python:FILE:FUNCTION.")
        elif self.driver not in _BUILT_IN_DRIVERS:
            raise unknown_name(
                "driver", self.driver, [*_BUILT_IN_DRIVERS, "python:FILE:FUNCTION"], "--driver"
            )
        if device == "cuda":
            from . import cuda

            cuda.require_gpu()

    def run(self, profile: Profile, values: Columns, seeds: np.ndarray) -> Results:
        count = len(seeds)
        results = Results({name: np.empty(count) for name in (*self.scene.measures, "duration_s")})
        likeness = self.scene.likeness(values)
        order = np.arange(count) if likeness is None else np.argsort(likeness, kind="stable")
        for start in range(0, count, _WORLDS_AT_ONCE):
            rows = order[start : start + _WORLDS_AT_ONCE]
            blocks, pace = self._stage(profile, values, seeds, rows)
            began = time.perf_counter()
            errors = self._step(blocks, self._rules(profile))
            results.stepping_s += time.perf_counter() - began
            results.steps += int(np.rint(column(blocks, "end_time") / STEP_S).sum())
            results.errors |= {int(rows[world]): error for world, error in errors.items()}
            for name, measured in self.scene.read(blocks, pace, profile).items():
                results.columns.setdefault(name, np.empty(count))[rows] = measured[: len(rows)]
        for measured in results.columns.values():
            measured[list(results.errors)] = np.nan
        return results

    def trace(self, profile: Profile, values: Columns, seed: int) -> Trace:
        """The first scenario's run, step by step on the CPU. Its driver must not fail."""
        blocks, _ = self._stage(profile, values, np.array([seed]), np.array([0]))
        snapshots: list[Blocks] = []

        def watch(now: Blocks) -> None:
            if now["end_time"][0, 0] == 0:
                snapshots.clear()  # a compiled driver's run may start again as plain Python
            snapshots.append(now.copy())

        if self.own_driver:
            self.own_driver.run(blocks, self._rules(profile), 1, watch)
        else:
            cpu.run_stepwise(blocks, self._rules(profile), lambda _: watch(blocks))
        conditions = self.scene.conditions({name: float(numbers[0]) for name, numbers in values.items()})
        return build_trace(np.concatenate(snapshots), self.scene, conditions)

    def _stage(
        self, profile: Profile, values: Columns, seeds: np.ndarray, rows: np.ndarray
    ) -> tuple[Blocks, Floats]:
        """The last block is filled up with copies of the last world, which do not run."""
        spare = -len(rows) % WIDTH
        rows = np.concatenate([rows, np.full(spare, rows[-1])])
        chosen = {name: numbers[rows] for name, numbers in values.items()}
        blocks, pace = self.scene.stage(chosen, seeds[rows].astype(np.uint64), profile)
        blocks["running"][-1, WIDTH - spare :] = 0
        return blocks, pace

    def _rules(self, profile: Profile) -> Rules:
        driver = _BUILT_IN_DRIVERS.get(self.driver, OWN_DRIVER)
        return Rules(F(profile.shared["delay_s"]), driver, self.scene.encounter)

    def _step(self, blocks: Blocks, rules: Rules) -> dict[int, str]:
        if self.own_driver:
            return self.own_driver.run(blocks, rules, self.threads)
        if self.device == "cuda":
            from . import cuda

            cuda.run(blocks, rules)
        else:
            cpu.run(blocks, rules, self.threads)
        return {}
