"""What the harness itself costs: a test beside Optuna, ten times the tests or variables, and the one writer."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from _common import print_table
from _cube import cube
from subjects.waiting import at_once

from hairpin.harness import compare, run
from hairpin.harness.sessions.log import Ask, SessionKey, Tell
from hairpin.harness.sessions.store import Store

VARIABLES, TESTS, TRIALS, ROUNDS = 10, 5000, 30, 3


def seconds_of_a_run(tests: int, variables: int = VARIABLES) -> float:
    """The whole call, with starting the worker and reading the results back."""
    with TemporaryDirectory() as folder:
        started = time.perf_counter()
        assert len(run("random", tests=tests, out=folder, **cube("at_once", variables)).tests) == tests
        return time.perf_counter() - started


def seconds_of_a_study(trials: int) -> float:
    """Without creating its tables, and with the function in its own process."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with TemporaryDirectory() as folder:
        study = optuna.create_study(
            storage=f"sqlite:///{folder}/study.db", sampler=optuna.samplers.RandomSampler(0)
        )
        started = time.perf_counter()
        study.optimize(
            lambda trial: at_once({f"x{i}": trial.suggest_float(f"x{i}", 0, 1) for i in range(VARIABLES)})[
                "gap"
            ],
            n_trials=trials,
        )
        return time.perf_counter() - started


def beside_optuna() -> None:
    seconds_of_a_run(2)
    rounds = [(seconds_of_a_run(TESTS) / TESTS, seconds_of_a_study(TRIALS) / TRIALS) for _ in range(ROUNDS)]
    own, peer = map(median, zip(*rounds, strict=True))
    print_table(
        ["Hairpin, a test", "Optuna, a trial", "Ratio"],
        [[f"{own * 1e3:.2f} ms", f"{peer * 1e3:.1f} ms", f"{peer / own:.0f}"]],
    )


def time_and_memory(tests: int, variables: int) -> tuple[float, float]:
    seconds_of_a_run(2)
    seconds = seconds_of_a_run(tests, variables)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def growth() -> None:
    rows = []
    for sizes in ([(10_000, 10), (100_000, 10)], [(2000, 100), (2000, 1000)]):
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            (small_s, small_mb), (large_s, large_mb) = pool.map(time_and_memory, *zip(*sizes, strict=True))
        names = [f"{tests:,} tests, {variables:,} variables" for tests, variables in sizes]
        times = f"{small_s:.1f} s, {large_s:.1f} s ({large_s / small_s:.1f} times)"
        rows.append(
            [*names, times, f"{small_mb:.0f} MB, {large_mb:.0f} MB ({large_mb / small_mb:.1f} times)"]
        )
    print_table(["From", "To", "Time", "Peak memory"], rows)


def the_writer() -> None:
    """Its processor time for a test that a worker sends, and the wait for a result that is forced to disk."""
    with TemporaryDirectory() as folder:
        started = time.process_time()
        compare("random", 2, tests=TESTS, workers=2, out=folder, **cube("at_once"))
        busy_s = (time.process_time() - started) / (2 * TESTS)
    with TemporaryDirectory() as folder, Store(Path(folder), writing=True, blank_allowed=True) as store:
        journal, count = store.journal(SessionKey("test", "random", 1)), 500
        journal.asked([Ask(position, {"x0": 0.5}, 0) for position in range(1, count + 1)])
        started = time.perf_counter()
        for position in range(1, count + 1):
            journal.told(Tell(position, "pass", {"gap": 1.0}, 2.0, wall_s=2.0))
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
