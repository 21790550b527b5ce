"""What the harness itself costs: a test beside Optuna, ten times the tests or variables, and the one writer."""

import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from _common import print_table
from _cube import cube
from subjects.waiting import at_once

from hairpin.harness import compare, run
from hairpin.harness.store.log import Ask, Asked, SessionKey, Tell, Told
from hairpin.harness.store.store import Store
from hairpin.scenarios.variables import Floats

VARIABLES, TESTS, TRIALS = 10, 5000, 30


def seconds_of(call: Callable[[], object]) -> Floats:
    """On the wall clock, and of the processor, with that of child processes."""
    before = os.times()
    call()
    spent = np.subtract(os.times(), before)
    return np.array([spent[4], spent[:4].sum()])


def seconds_of_a_run(tests: int, variables: int = VARIABLES) -> Floats:
    """The whole call, with starting the worker and reading the results back."""
    with TemporaryDirectory() as folder:
        return seconds_of(lambda: run("random", tests=tests, out=folder, **cube("at_once", variables)))


def seconds_of_a_study(trials: int) -> Floats:
    """Without creating its tables. It calls the function directly, with no process in between."""
    import optuna

    def objective(trial: optuna.Trial) -> float:
        return at_once({f"x{i}": trial.suggest_float(f"x{i}", 0, 1) for i in range(VARIABLES)})["gap"]

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with TemporaryDirectory() as folder:
        sampler = optuna.samplers.RandomSampler(0)
        study = optuna.create_study(storage=f"sqlite:///{folder}/study.db", sampler=sampler)
        study.optimize(objective, n_trials=2)
        return seconds_of(lambda: study.optimize(objective, n_trials=trials))


def beside_optuna() -> None:
    seconds_of_a_run(2)
    own, peer = seconds_of_a_run(TESTS) / TESTS, seconds_of_a_study(TRIALS) / TRIALS
    print_table(
        ["Time", "Hairpin, a test", "Optuna, a trial", "Ratio"],
        [
            [name, f"{own[kind] * 1e3:.2f} ms", f"{peer[kind] * 1e3:.0f} ms", f"{peer[kind] / own[kind]:.0f}"]
            for kind, name in enumerate(["wall clock", "processor"])
        ],
    )


def time_and_memory(tests: int, variables: int) -> tuple[float, float]:
    seconds_of_a_run(2)
    seconds = seconds_of_a_run(tests, variables)[1]
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def growth() -> None:
    rows = []
    for sizes in ([(3000, 10), (30_000, 10)], [(1000, 100), (1000, 1000)]):
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            (small_s, small_mb), (large_s, large_mb) = pool.map(time_and_memory, *zip(*sizes, strict=True))
        names = [f"{tests:,} tests, {variables:,} variables" for tests, variables in sizes]
        times = f"{small_s:.1f} s, {large_s:.1f} s ({large_s / small_s:.1f} times)"
        rows.append(
            [*names, times, f"{small_mb:.0f} MB, {large_mb:.0f} MB ({large_mb / small_mb:.1f} times)"]
        )
    print_table(["From", "To", "Processor time", "Peak memory"], rows)


def the_writer() -> None:
    """Its processor time for a test that a worker sends, and the wait for a result that is forced to disk."""
    with TemporaryDirectory() as folder:
        started = time.process_time()
        compare("random", 2, tests=2000, workers=2, out=folder, **cube("at_once"))
        busy_s = (time.process_time() - started) / 4000
    with TemporaryDirectory() as folder, Store(Path(folder), writing=True, blank_allowed=True) as store:
        key, count = SessionKey("test", "random", 1), 200
        with store.transaction():
            store.write(key, Asked([Ask(position, {"x0": 0.5}, 0) for position in range(1, count + 1)]))
        started = time.perf_counter()
        for position in range(1, count + 1):
            store.write(key, Told([Tell(position, "pass", {"gap": 1.0}, 2.0, wall_s=2.0)]))
        forced_s = (time.perf_counter() - started) / count
    print_table(
        ["Tests", "The writer's time for one", "Tests a second"],
        [
            [name, f"{cost * 1e3:.2f} ms", f"{1 / cost:,.0f}"]
            for name, cost in (("quick", busy_s), ("over 1 s", busy_s + forced_s))
        ],
    )


if __name__ == "__main__":
    for part in (beside_optuna, growth, the_writer):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
