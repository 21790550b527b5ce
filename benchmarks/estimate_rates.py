"""How close `estimate` comes to known failure rates, and how often its interval holds them.

python benchmarks/estimate_rates.py [--seeds 100] [--tests 1000] [--only TEXT ...] [--methods estimate plain ...]

Beside it: plain sampling and, where `openturns` is installed, its subset and cross-entropy sampling, each with the
better of two settings for that problem. No answer counts as an error of 100%. The sampler is driven directly, without
a store; `--whole` times one `hairpin.harness.estimate` instead.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from _common import print_table
from subjects.known_rates import HELD_OUT, TUNED_ON, UNWARNED

from hairpin import harness
from hairpin.harness.backends.sim import SimBackend
from hairpin.harness.results.rate import WeightedTests, binomial_rate
from hairpin.scenarios import BackendSetup, Outcome, Space, load_space
from hairpin.scenarios.operating_conditions import OperatingConditions
from hairpin.selectors.importance.sampler import ImportanceSampler

_AT_ONCE = 16


class Subject(NamedTuple):
    space: Space
    margin: Callable[[np.ndarray, np.random.Generator], np.ndarray]
    rate: Callable[[], float]


def subjects() -> Iterator[tuple[str, Subject]]:
    for mark, problems in (("", TUNED_ON), (" (held out)", HELD_OUT), ("", UNWARNED)):
        for name, p in problems.items():
            yield (
                name + mark,
                Subject(
                    p.space,
                    lambda x, rng, p=p: p.margin(x.T, rng.standard_normal(len(x))),
                    lambda p=p: p.rate,
                ),
            )
    space = load_space("driving")
    sim, (target,) = SimBackend(BackendSetup(space)), space.targets

    def driven(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        runs = sim.run_many(space.decode(points), rng.integers(2**31, size=len(points)).tolist())
        return np.array([run.measures[target.measure] for run in runs])

    # A census counts each scenario once, and a draw does not: junctions have three times as many. So it draws too.
    yield (
        "driving",
        Subject(space, driven, lambda: harness.census(space, sample=150_000).failure_rate),
    )


def estimated(subject: Subject, conditions: OperatingConditions, tests: int, seed: int) -> tuple:
    sampler, rng = ImportanceSampler(conditions, seed), np.random.default_rng([seed, 1])
    draws, margins, measure = [], [], subject.space.targets[0].measure
    while len(draws) < tests:
        asked = sampler.ask(min(_AT_ONCE, tests - len(draws)))
        found = subject.margin(subject.space.encode(scenario for scenario, _ in asked), rng).tolist()
        for (scenario, draw), margin in zip(asked, found, strict=True):
            sampler.tell(Outcome(scenario, {measure: margin}))
            draws.append(draw)
        margins += found
    column = np.array(margins)[:, np.newaxis]
    rate = WeightedTests(*np.array(draws).T, np.where(column[:, 0] <= 0, "violation", "pass"), column).rate()
    return rate.rate or 0.0, rate.low, rate.high, tests


def plainly(subject: Subject, conditions: OperatingConditions, tests: int, seed: int) -> tuple:
    rng = np.random.default_rng(seed)
    rate = binomial_rate(int((subject.margin(conditions.sample(rng, tests), rng) <= 0).sum()), 0, tests)
    return rate.rate or 0.0, rate.low, rate.high, tests


def by_openturns(
    method: str, subject: Subject, conditions: OperatingConditions, tests: int, seeds: range
) -> Iterator[list]:
    from rivals.openturns_rates import answer

    def run(quantile: float, size: int, seed: int) -> tuple:
        rng = np.random.default_rng([seed, 1])
        return answer(method, conditions, lambda x: subject.margin(x, rng), quantile, size, 5 * tests, seed)

    for quantile in (0.1, 0.25):
        size = tests // 100 * 20
        for _ in range(2):
            spent = np.median([run(quantile, size, 10_000 + trial).tests for trial in range(5)])
            size = max(round(size * tests / spent / 20) * 20, tests // 200 * 20)
        yield [run(quantile, size, seed) for seed in seeds]


def row(name: str, method: str, truth: float, answers: list, seconds: float) -> list:
    rates, lows, highs, tests = np.array(answers, dtype=float).T
    return [
        *(name, f"{truth:.2g}", method, f"{np.median(abs(rates / truth - 1)):.1%}"),
        f"{((lows <= truth) & (truth <= highs)).sum()} of {len(rates)}",
        *(f"{np.median(highs) / truth:.3g}", f"{tests.mean():,.0f}", f"{seconds / len(rates):.2f}"),
    ]


def rows(options: argparse.Namespace) -> Iterator[list]:
    seeds, tests = range(options.seeds), options.tests
    for name, subject in subjects():
        if options.only and not any(text in name for text in options.only):
            continue
        truth, conditions = subject.rate(), OperatingConditions(subject.space)
        for method in options.methods:
            started = time.process_time()
            if own := {"estimate": estimated, "plain": plainly}.get(method):
                answers = [own(subject, conditions, tests, seed) for seed in seeds]
            else:
                settings = by_openturns(method, subject, conditions, tests, seeds)
                answers = min(settings, key=lambda found: np.median([abs(a.rate / truth - 1) for a in found]))
            yield row(name, method, truth, answers, time.process_time() - started)
            sys.stdout.flush()


def time_whole(tests: int) -> None:
    with TemporaryDirectory() as folder:
        rig = Path(folder, "rig.py")
        rig.write_text(
            "def drive(s):\n    x = list(s.values())\n"
            "    return {'margin': min(4.056 - sum(x[at : at + 5]) / 5**0.5 for at in (0, 5, 10, 15))}\n"
        )
        started, space = time.process_time(), TUNED_ON["four planes, 20"].space
        found = harness.estimate(
            backend=f"python:{rig}:drive", space=space, tests=tests, out=Path(folder, "out")
        )
        print(
            f"{time.process_time() - started:.1f} s of CPU with the store and the report; rate {found.rate:.3g}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    rivals = ["subset", "cross-entropy"] if find_spec("openturns") else []
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--tests", type=int, default=1000)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--methods", nargs="+", default=["estimate", "plain", *rivals])
    parser.add_argument("--whole", action="store_true")
    options = parser.parse_args()
    if options.whole:
        return time_whole(options.tests)
    header = [
        "Problem, variables",
        "Rate",
        "Method",
        "Median error",
        "Holds the rate",
        "Upper bound / rate",
        "Tests",
        "CPU s",
    ]
    return print_table(header, rows(options))


if __name__ == "__main__":
    main()
