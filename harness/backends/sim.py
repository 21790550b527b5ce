"""The `sim` backend: the built-in simulator."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field, StrictBool, StrictInt, StrictStr

from ...scenarios.errors import InputError
from ...scenarios.options import Options
from ...scenarios.plugin import Backend, BackendSetup, Run
from ...scenarios.variables import Scenario
from ..drivers.choice import choose_driver
from ..drivers.hosted import HostedDriver
from ..drivers.on_sim import SimDriver
from ..simulator.batches import BUILT_IN_DRIVERS, Device, Simulator
from ..simulator.matching import columns_of_scenarios, scene_for
from ..simulator.profile import load_profile
from ..simulator.scene import SIGNATURES
from .findings import as_finding


class SimOptions(Options):
    profile: StrictStr | None = None  # a file from `hairpin calibrate`; also `sim:FILE`
    device: Device = "cpu"
    threads: Annotated[StrictInt, Field(ge=1)] | None = None
    compile_driver: StrictBool = True


class SimBackend(Backend):
    """A closed-loop simulation, calibrated on real runs of Pylot in CARLA."""

    Options = SimOptions
    title = "the built-in simulator"
    takes_driver = is_self_contained = knows_the_scene = finds_crashes = True
    built_in_drivers = tuple(BUILT_IN_DRIVERS)
    default_reference = "ideal"
    needs_rig = False
    clock = "simulated"
    batch_size = 16_384

    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(setup)
        options = SimOptions.parse(setup.options, "backend sim")
        self.profile = load_profile(setup.argument or options.profile)
        scene = scene_for(setup.space)
        self._measures = scene.measures_for(setup.space)
        function = choose_driver(setup.driver, "sim", self.built_in_drivers, runs_commands=False).function
        if function is not None and options.device == "cuda":
            raise InputError("--device cuda runs the built-in drivers only. Use --device cpu for your own.")
        self.driver = setup.driver or scene.default_driver
        self._hosted = None
        if function is not None and setup.python is not None:
            self._hosted = HostedDriver(function, setup.python, setup.timeout_s)
            self._hosted.check()
        self._own = None if function is None else SimDriver(function, options.compile_driver, self._hosted)
        self._crash_is_finding = setup.crash_is_finding
        self.simulator = Simulator(scene, self._own or self.driver, options.device, options.threads)

    def run(self, scenario: Scenario, seed: int) -> Run:
        return self.run_many([scenario], [seed])[0]

    def run_many(self, scenarios: Sequence[Scenario], seeds: Sequence[int]) -> list[Run]:
        values, refusals = columns_of_scenarios(self.simulator.scene, scenarios)
        results = self.simulator.run(self.profile, values, np.array(seeds, dtype=np.int64))
        names = self._measures
        table = np.column_stack([results.columns[name] for name in (*names, "duration_s")]).tolist()
        runs = [
            Run(dict(zip(names, measures, strict=True)), duration, signature=SIGNATURES[mishap])
            for (*measures, duration), mishap in zip(table, results.mishaps.tolist(), strict=True)
        ]
        spoilt_s = self.profile.shared["startup_s"]  # what such a run has cost the rig
        for row, error in results.errors.items():
            certain = {name: value for name, value in runs[row].measures.items() if not math.isnan(value)}
            runs[row] = Run(certain, spoilt_s, error, signature=runs[row].signature)
            if self._crash_is_finding and self._own and (crash := self._own.crashes.get(error)):
                runs[row] = as_finding(runs[row], crash)
        if self._own:
            self._own.crashes.clear()
        for row, refusal in refusals.items():
            runs[row] = Run(duration_s=spoilt_s, error=refusal, invalid=True)
        return runs

    def run_traced(self, scenario: Scenario, seed: int) -> Run:
        run = self.run(scenario, seed)
        if run.error is not None:
            return run
        values, _ = columns_of_scenarios(self.simulator.scene, [scenario])
        return replace(run, trace=self.simulator.trace(self.profile, values, seed))

    def close(self) -> None:
        if self._hosted:
            self._hosted.close()
