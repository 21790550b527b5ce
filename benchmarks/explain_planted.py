"""`explain` on systems whose causes are known, with and without further runs, beside two plain methods.

python benchmarks/explain_planted.py [--repetitions 8] [--tests 200] [DESIGN ...]
"""

import argparse
import time
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from _common import print_table
from subjects.planted_systems import DESIGNS, SPACE, SYSTEMS, Bench, System, chances

from hairpin.causal.discovery.independence import RegressionTest
from hairpin.causal.effects.causes import Cause
from hairpin.causal.explanation import explain_runs
from hairpin.scenarios.variables import Floats

FIRST_SEED = 1000
#: The most further runs, and whether a seed fixes the rig's noise.
FURTHER_RUNS = {"no further run": (0, True), "150 runs, unseeded": (150, False), "500 runs": (500, True)}
_CODES_TRIED = 11
_ROUNDING = 1e-9


def true_effect(system: System, points: Floats, column: int) -> float:
    """The chance of a violation at the worst value less that at the safest, by brute force."""
    variable = SPACE.variables[column]
    codes = np.linspace(variable.low, variable.high, int(min(variable.size, _CODES_TRIED)))
    return float(np.ptp([chances(system, points, column, code) for code in codes], axis=0).mean())


def has_true_direction(system: System, points: Floats, cause: Cause) -> bool:
    column = SPACE.column(cause.variable)
    values = [str(value) for value in getattr(SPACE.variables[column], "values", ())]
    worst, safest = (
        chances(system, points, column, values.index(label) if values else float(label.split()[-1])).mean()
        for label in (cause.worst, cause.safest)
    )
    return bool(worst > safest)


def scores(
    system: System, points: Floats, causes: Sequence[Cause], truths: dict[str, float]
) -> dict[str, float]:
    found = {cause.variable: cause for cause in causes}
    true = [found.get(name, Cause(name)) for name in truths]
    idle = [cause for cause in causes if cause.variable not in truths]
    directions = [has_true_direction(system, points, cause) for cause in true if cause.has_direction]
    return {
        "True causes first": {cause.variable for cause in causes[: len(true)]} == truths.keys(),
        "Causes named": np.mean([cause.finding == "cause" for cause in true]),
        "True effect held": np.mean(
            [c.low - _ROUNDING <= truths[c.variable] <= c.high + _ROUNDING for c in true]
        ),
        "Interval's width": np.mean([cause.high - cause.low for cause in true]),
        "Direction right": np.mean(directions) if directions else np.nan,
        "Idle named": np.mean([cause.finding == "cause" for cause in idle]),
        "Idle interval holds zero": np.mean([cause.low <= 0 for cause in idle]),
    }


def plain_ways(points: Floats, margins: Floats, truths: dict[str, float]) -> Iterator[dict[str, object]]:
    test = RegressionTest(SPACE, points, (margins <= 0).astype(float))
    for method, held in (("one at a time", []), ("regression", test.inputs)):
        p_values = {SPACE.names[column]: test.p_value(column, held) for column in test.inputs}
        first = set(sorted(p_values, key=p_values.__getitem__)[: len(truths)])
        yield {
            "Method": method,
            "True causes first": first == truths.keys(),
            "Idle interval holds zero": np.mean(
                [p > 0.05 for name, p in p_values.items() if name not in truths]
            ),
        }


def session(design: str, system: System, tests: int, seed: int) -> Iterator[dict[str, object]]:
    points, margins = DESIGNS[design](system, tests, np.random.default_rng(seed))
    truths = {SPACE.names[column]: true_effect(system, points, column) for column in system.causes}
    for name, (most, seeded) in FURTHER_RUNS.items():
        bench, started = Bench(system, most, seeded), time.process_time()
        found = explain_runs(SPACE, points, margins[:, np.newaxis], seed=seed, further=bench)
        costs = {"Further runs": found.further_runs, "Processor seconds": time.process_time() - started}
        yield {"Method": f"`explain`, {name}"} | scores(system, points, found.causes, truths) | costs
    yield from plain_ways(points, margins, truths)


def shown(title: str, mean: float) -> str:
    shape = {"Further runs": ".0f", "Processor seconds": ".1f", "Idle named": ".1%"}.get(title, ".0%")
    return "" if np.isnan(mean) else format(mean, shape)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("designs", nargs="*", default=list(DESIGNS))
    parser.add_argument("--repetitions", type=int, default=8)
    parser.add_argument("--tests", type=int, default=200)
    given = parser.parse_args()
    print(f"{given.tests} tests, {given.repetitions} repetitions of each of {len(SYSTEMS)} systems.\n")
    frame = pd.DataFrame(
        {"Tests chosen": design} | row
        for design in given.designs
        for system in SYSTEMS.values()
        for seed in range(FIRST_SEED, FIRST_SEED + given.repetitions)
        for row in session(design, system, given.tests, seed)
    )
    keys = ["Tests chosen", "Method"]
    means = frame.set_index(keys).astype(float).groupby(keys, sort=False).mean()
    print_table([*keys, *means], ([*key, *map(shown, means, row)] for key, row in means.iterrows()))
