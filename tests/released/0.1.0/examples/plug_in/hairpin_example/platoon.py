"""A backend with options and a space of its own: the first car of a platoon brakes to a stop."""

import random
from pathlib import Path

from pydantic import Field

from hairpin.scenarios import Backend, BackendSetup, InputError, Options, Run, Scenario, Space, load_space


class PlatoonOptions(Options):
    #: The hardest that a following car can brake.
    brakes_mps2: float = Field(default=7.0, gt=0)


class Platoon(Backend):
    Options = PlatoonOptions
    clock = "simulated"

    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(setup)
        self.options = self.Options.parse(setup.options, "options of platoon")
        if missing := [name for name in self.default_space("").names if name not in self.space.names]:
            raise InputError(
                f"platoon: the space has no variable {missing[0]}. Add it, or leave out --space."
            )

    @classmethod
    def default_space(cls, argument: str) -> Space:
        return load_space(Path(__file__).with_name("platoon.toml"))

    def run(self, scenario: Scenario, seed: int) -> Run:
        rng, speed_mps = random.Random(seed), scenario["speed_kmh"] / 3.6
        ahead_m = speed_mps**2 / (2 * scenario["lead_braking_mps2"])
        own_m = speed_mps**2 / (2 * self.options.brakes_mps2)
        gaps_m = []
        for _ in range(scenario["followers"]):
            reaction_s = rng.uniform(0.5, 0.9)
            gaps_m.append(speed_mps * (scenario["headway_s"] - reaction_s) + ahead_m - own_m)
            ahead_m = own_m
        return Run({"least_final_gap_m": min(gaps_m)}, duration_s=60.0 + 10.0 * scenario["followers"])
