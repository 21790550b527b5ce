"""A car that must stop short of a pedestrian, on rigs with several kinds of noise.

The classes differ only in the version that they stand for. The rig is chosen by an environment variable.
"""

import os
import random

from hairpin.scenarios import Backend, BackendSetup, Range, Requirement, Run, Scenario, Space

SPACE = Space(
    "stopping",
    (Range("speed", 10.0, 30.0), Range("gap", 10.0, 60.0)),
    (Requirement("stops", "room", 0.0, above=True),),
    ("stops",),
    ("speed", "gap"),
)
RIG = "STOPPING_RIG"  # the variable that holds "NOISE SIZE TRY"


class Old(Backend):
    """`seed`: the noise follows from the test's seed. `verdict`: the rig says only pass or fail."""

    clock = "simulated"

    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(setup)
        self._kind, size, _ = os.environ[RIG].split()
        self._size, self._noise = float(size), random.Random(f"{os.environ[RIG]} {type(self).__name__}")

    @staticmethod
    def loss(scenario: Scenario) -> float:
        """The room, in metres, that this version has less than the old one."""
        return 0.0

    def run(self, scenario: Scenario, seed: int) -> Run:
        noise = (random.Random(seed) if self._kind == "seed" else self._noise).gauss(0, self._size)
        room = float(scenario["gap"]) - float(scenario["speed"]) ** 2 / 20 - self.loss(scenario) + noise
        return Run({"room": float(room > 0) if self._kind == "verdict" else room}, 60.0)


class OldToday(Old):
    """With noise of its own."""


class Same(Old):
    """With noise of its own."""


class Later(Old):
    """Brakes later everywhere."""

    @staticmethod
    def loss(scenario: Scenario) -> float:
        return 10.0


class Blind(Old):
    """Hardly brakes at high speed."""

    @staticmethod
    def loss(scenario: Scenario) -> float:
        return 40.0 * (float(scenario["speed"]) > 22)
