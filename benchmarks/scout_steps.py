"""The processor time of one step, a tell and an ask, for `scout` and `rbst` in turns; then a long session."""

import time
from collections.abc import Iterator

import numpy as np
from _common import print_table
from subjects.planted_bugs import PlantedSystem
from threadpoolctl import threadpool_limits

from hairpin.harness.backends.sim import SimBackend
from hairpin.harness.plugins.registry import generator_class
from hairpin.scenarios import BackendSetup, Outcome, load_space

STEPS, WARM_UP = 41, 2
LENGTHS = (200, 2_000, 20_000)


def milliseconds(space_name: str, results: int, names: tuple[str, ...]) -> list[str]:
    """The mean and the slowest step, after so many random results."""
    sim = SimBackend(BackendSetup(load_space(space_name)))
    scenarios = sim.space.decode(sim.space.sample(np.random.default_rng(0), results - WARM_UP))
    runs = sim.run_many(scenarios, range(len(scenarios)))
    prior = [Outcome(s, run.measures, run.duration_s) for s, run in zip(scenarios, runs, strict=True)]
    generators = [generator_class(name)(sim.space, 0, prior) for name in names]
    waiting = [generator.ask(1)[0] for generator in generators]
    times = np.zeros((WARM_UP + STEPS, len(names)))
    for step, place in np.ndindex(times.shape):
        run = sim.run(waiting[place], step)
        started = time.process_time()
        generators[place].tell(Outcome(waiting[place], run.measures, run.duration_s))
        (waiting[place],) = generators[place].ask(1)
        times[step, place] = 1000 * (time.process_time() - started)
    return [f"{column.mean():.1f} ({column.max():.0f})" for column in times[WARM_UP:].T]


def long_session() -> Iterator[list[object]]:
    """The mean step so far, at each length, on a planted system of eight variables."""
    system, seconds = PlantedSystem("boxes", 0), 0.0
    scout = generator_class("scout")(system.space, 0)
    for test in range(1, LENGTHS[-1] + 1):
        started = time.process_time()
        scout.tell(system.outcome(scout.ask(1)[0]))
        seconds += time.process_time() - started
        if test in LENGTHS:
            yield [test, f"{1000 * seconds / test:.1f}"]


if __name__ == "__main__":
    with threadpool_limits(1):
        print_table(
            ["Space", "`rbst` at 100", "`scout` at 100", "`scout` at 1,000", "`scout` at 10,000"],
            (
                [
                    f"`{name}`",
                    *milliseconds(name, 100, ("rbst", "scout")),
                    *milliseconds(name, 1000, ("scout",)),
                    *milliseconds(name, 10_000, ("scout",)),
                ]
                for name in ("driving", "cut-in")
            ),
        )
        print_table(["Tests", "Milliseconds a test"], long_session())
