"""World steps per second beside highway-env's, on one core and on two; then the census and a user's driver.

Both simulators step four vehicles by 0.1 s. highway-env is timed in two ways: through `env.step` with its
default of one decision and observation a second, and on its road alone, with no observation or reward.
"""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium
import highway_env
import numpy as np
import psutil

from hairpin.harness.drivers.on_sim import SimDriver
from hairpin.harness.simulator.batches import Simulator
from hairpin.harness.simulator.census import take_census
from hairpin.harness.simulator.driving import Driving
from hairpin.harness.simulator.layout import STEP_S
from hairpin.harness.simulator.matching import columns_of_points
from hairpin.harness.simulator.profile import load_profile
from hairpin.scenarios.sources.toml import load_space

ROUNDS = 15
SPACE = load_space("driving")
EXAMPLE = f"{Path(__file__).parents[1] / 'examples' / 'driver.py'}:drive"


def highway_timer() -> Callable[[], tuple[float, float]]:
    gymnasium.register_envs(highway_env)
    per_second = round(1 / STEP_S)
    env = gymnasium.make(
        "highway-v0", config={"vehicles_count": 3, "simulation_frequency": per_second}
    ).unwrapped

    def road_alone() -> None:
        for _ in range(per_second):
            env.road.act()
            env.road.step(STEP_S)

    def steps_per_second(one_second: Callable[[], object]) -> float:
        env.reset(seed=0)
        assert len(env.road.vehicles) == 4
        began = time.perf_counter()
        for _ in range(30):
            one_second()
        return 30 * per_second / (time.perf_counter() - began)

    keep_lane = env.action_type.actions_indexes["IDLE"]
    return lambda: (steps_per_second(lambda: env.step(keep_lane)), steps_per_second(road_alone))


def sim_timer(count: int, **settings: object) -> Callable[[], tuple[float, float]]:
    """Steps per second while stepping, and with staging and reading the worlds too. Idle lanes don't count."""
    simulator, profile = Simulator(Driving(), **settings), load_profile()
    values = columns_of_points(simulator.scene, SPACE, SPACE.sample(np.random.default_rng(0), count))
    for place in ("front", "adjacent_lane", "opposite_lane"):
        values[f"vehicle_in_{place}"][:] = 1
    values["road_ID"] = 2 + values["road_ID"] % 2  # the roads that have room for an adjacent vehicle

    def steps_per_second() -> tuple[float, float]:
        began = time.perf_counter()
        results = simulator.run(profile, values, np.arange(count))
        return results.steps / results.stepping_s, results.steps / (time.perf_counter() - began)

    steps_per_second()  # compiles
    return steps_per_second


def spread(values: list[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def main() -> None:
    print(
        f"{os.cpu_count()} cores, load {psutil.getloadavg()[0]:.2f}. Medians and ranges of {ROUNDS} rounds, in turns."
    )
    highway, one, two = highway_timer(), sim_timer(2**17, threads=1), sim_timer(2**17, threads=2)
    rounds = [(*highway(), *one(), *two()) for _ in range(ROUNDS)]
    whole, road, stepping, overall, stepping_two, overall_two = np.array(rounds).T
    print(f"highway-env {highway_env.__version__}, steps/s through env.step: {spread(whole, ',.0f')}")
    print(f"  on its road alone: {spread(road, ',.0f')}")
    for name, single, double in (
        ("stepping", stepping, stepping_two),
        ("with staging", overall, overall_two),
    ):
        print(f"sim, {name}:")
        print(f"  million steps/s on one core: {spread(single / 1e6, '.1f')}")
        print(f"  times env.step: {spread(single / whole, ',.0f')}")
        print(f"  times the road alone: {spread(single / road, ',.0f')}")
        print(f"  two cores over one: {spread(double / single, '.2f')}")
        print(f"  the same, from the fastest round of each: {double.max() / single.max():.2f}")

    began = time.perf_counter()
    census = take_census(Simulator(Driving(), threads=2), load_profile(), SPACE)
    print(
        f"Census of {census.scenarios:,} scenarios on two cores: {census.steps:,} steps, "
        f"{census.simulation_s:.2f} s of simulation, {time.perf_counter() - began:.1f} s in all"
    )
    for name, count, compiles in (("compiled", 8192, True), ("as plain Python", 128, False)):
        rate, _ = sim_timer(count, driver=SimDriver(EXAMPLE, compiles), threads=1)()
        print(f"The example driver, {name}: {rate:,.0f} steps/s on one core")


if __name__ == "__main__":
    main()
