"""Runs batches of scenarios: stages them as worlds, steps them on a device, and reads the measures."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Protocol

import numpy as np

from ...scenarios.plugin import STACK_FAILED
from ...scenarios.trace import Trace
from ...scenarios.variables import Floats
from . import cpu
from .arithmetic import F
from .layout import (
    CAREFUL_DRIVER,
    HUMAN_DRIVER,
    IDEAL_DRIVER,
    OWN_DRIVER,
    PYLOT_DRIVER,
    STEP_S,
    WIDTH,
    Blocks,
    Rules,
)
from .profile import Profile
from .reference_drivers import HUMAN_DELAY_S
from .scene import Columns, Scene, column, mishaps
from .tracing import build_trace

Device = Literal["cpu", "cuda"]
Watcher = Callable[[Blocks], object]
DEVICES = ("cpu", "cuda")
BUILT_IN_DRIVERS = {
    "pylot": PYLOT_DRIVER,
    "careful": CAREFUL_DRIVER,
    "ideal": IDEAL_DRIVER,
    "r157": HUMAN_DRIVER,
}
_REFERENCE_DELAYS_S = {IDEAL_DRIVER: 0.0, HUMAN_DRIVER: HUMAN_DELAY_S}
#: Worlds in memory at once: 60 MB, and enough to fill a large GPU.
_WORLDS_AT_ONCE = 2**17
_WORLDS_PER_TASK = 2**12


class OwnDriver(Protocol):
    """The user's code at the wheel."""

    @property
    def is_compiled(self) -> bool: ...

    def run(self, blocks: Blocks, rules: Rules, watch: Watcher | None = None) -> dict[int, str]:
        """Run the worlds to their end. Returns the error of each world whose driver failed."""


@dataclass
class Simulated:
    """`columns` has the measures and `duration_s`. A row that `errors` names has what was certain by then, or NaN."""

    columns: dict[str, Floats]
    mishaps: np.ndarray  # each row's place in SIGNATURES
    errors: dict[int, str] = field(default_factory=dict)
    steps: int = 0
    stepping_s: float = 0.0

    def add(self, rows: np.ndarray, columns: Columns, errors: dict[int, str], count: int) -> None:
        self.errors |= {int(rows[world]): error for world, error in errors.items()}
        for name, measured in columns.items():
            if name not in self.columns:
                self.columns[name] = np.empty(count)
            self.columns[name][rows] = measured[: len(rows)]


class Simulator:
    def __init__(
        self,
        scene: Scene,
        driver: str | OwnDriver | None = None,
        device: Device = "cpu",
        threads: int | None = None,
    ) -> None:
        self.scene, self.device = scene, device
        self.threads = threads or cpu.available_threads()
        driver = driver or scene.default_driver
        self.own_driver = None if isinstance(driver, str) else driver
        self._driver_code = BUILT_IN_DRIVERS[driver] if isinstance(driver, str) else OWN_DRIVER
        if device == "cuda":
            from . import cuda

            cuda.require_gpu()

    def run(self, profile: Profile, values: Columns, seeds: np.ndarray) -> Simulated:
        count = len(seeds)
        names = (*self.scene.measures, *self.scene.on_request, "duration_s")
        results = Simulated({name: np.empty(count) for name in names}, np.empty(count, np.intp))
        results.columns[STACK_FAILED] = np.zeros(count)  # a driver that fails here is an error of the test
        likeness = self.scene.likeness(values)
        order = np.arange(count) if likeness is None else np.argsort(likeness, kind="stable")
        part_size = _WORLDS_AT_ONCE if self.device == "cuda" else _WORLDS_PER_TASK
        with self._spread(count > part_size) as each:
            for rows in _parts(order, _WORLDS_AT_ONCE):
                parts = _parts(rows, part_size)
                blocks, paces = zip(*each(partial(self._stage, profile, values, seeds), parts), strict=True)
                began = time.perf_counter()
                errors = list(each(partial(self._step, rules=self._rules(profile)), blocks))
                results.stepping_s += time.perf_counter() - began
                results.steps += sum(int(np.rint(column(part, "end_time") / STEP_S).sum()) for part in blocks)
                measured = each(partial(self.scene.read, profile=profile), blocks, paces)
                for part, ended, columns, failed in zip(parts, blocks, measured, errors, strict=True):
                    results.add(part, columns, failed, count)
                    results.mishaps[part] = mishaps(ended)[: len(part)]
        for name in (*self.scene.needs_the_end, "duration_s", STACK_FAILED):
            results.columns[name][list(results.errors)] = np.nan
        return results

    @contextmanager
    def _spread(self, worthwhile: bool) -> Iterator[Callable[..., Iterator[Any]]]:
        """A `map` over the cores. A driver in plain Python could not use them, and may not be ready for them."""
        plain = self.own_driver is not None and not self.own_driver.is_compiled
        if self.threads == 1 or self.device == "cuda" or plain or not worthwhile:
            yield map
            return
        pool = ThreadPoolExecutor(self.threads)
        try:
            yield pool.map
        finally:
            pool.shutdown(cancel_futures=True)

    def trace(self, profile: Profile, values: Columns, seed: int) -> Trace:
        """The first scenario's run, step by step on the CPU. Its driver must not fail."""
        blocks, _ = self._stage(profile, values, np.array([seed]), np.array([0]))
        snapshots: list[bytes] = []  # numpy would copy and join them field by field

        def watch(now: Blocks) -> None:
            if now["end_time"][0, 0] == 0:
                snapshots.clear()  # a compiled driver's run may start again as plain Python
            snapshots.append(now.tobytes())

        if self.own_driver:
            self.own_driver.run(blocks, self._rules(profile), watch)
        else:
            cpu.run_stepwise(blocks, self._rules(profile), lambda _: watch(blocks))
        conditions = self.scene.conditions({name: float(numbers[0]) for name, numbers in values.items()})
        return build_trace(np.frombuffer(bytearray().join(snapshots), blocks.dtype), self.scene, conditions)

    def _stage(
        self, profile: Profile, values: Columns, seeds: np.ndarray, rows: np.ndarray
    ) -> tuple[Blocks, Floats]:
        """The last block is filled up with copies of the last world, which do not run."""
        spare = -len(rows) % WIDTH
        rows = np.concatenate([rows, np.full(spare, rows[-1])])
        chosen = {name: numbers[rows] for name, numbers in values.items()}
        blocks, pace = self.scene.stage(chosen, seeds[rows].astype(np.uint64), profile)
        if self._driver_code != PYLOT_DRIVER:
            self.scene.give_time(blocks)
        if self._driver_code in _REFERENCE_DELAYS_S:
            # The seed's luck with the traffic and the lights stays. Its luck with perception is the stack's own.
            blocks["sight"] = self.scene.plain_sight(blocks, profile)[:, np.newaxis]
            blocks["range_noise"], blocks["brakes"] = 0, blocks["grip"]
        blocks["running"][-1, WIDTH - spare :] = 0
        return blocks, pace

    def _rules(self, profile: Profile) -> Rules:
        delay_s = _REFERENCE_DELAYS_S.get(self._driver_code, profile.shared["delay_s"])
        return Rules(F(delay_s), self._driver_code, self.scene.encounter)

    def _step(self, blocks: Blocks, rules: Rules) -> dict[int, str]:
        if self.own_driver:
            return self.own_driver.run(blocks, rules)
        if self.device == "cuda":
            from . import cuda

            cuda.run(blocks, rules)
        else:
            cpu.run(blocks, rules)
        return {}


def _parts(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
