"""Rehearsal backends for `driving` that are wrong on purpose."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hairpin.harness.backends.sim import SimBackend
from hairpin.scenarios import BackendSetup, Run, Scenario

DISTANCE = "min_dist_with_other_vehicles"


class Wrong(SimBackend):
    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(replace(setup, argument=""))

    @abstractmethod
    def distort(self, distance: float, duration_s: float, seed: int) -> tuple[float, float]: ...

    def run_many(self, scenarios: Sequence[Scenario], seeds: Sequence[int]) -> list[Run]:
        runs = zip(super().run_many(scenarios, seeds), seeds, strict=True)
        distorted = (self.distort(run.measures[DISTANCE], run.duration_s, seed) for run, seed in runs)
        return [Run({DISTANCE: distance}, duration_s) for distance, duration_s in distorted]


class Opposite(Wrong):
    """The safest runs collide, and the longest are the shortest."""

    def distort(self, distance: float, duration_s: float, seed: int) -> tuple[float, float]:
        return max(12 - distance, 0.0), 100_000 / duration_s


class Noise(Wrong):
    def distort(self, distance: float, duration_s: float, seed: int) -> tuple[float, float]:
        return max(np.random.default_rng(seed).normal(2, 4), 0.0), duration_s
