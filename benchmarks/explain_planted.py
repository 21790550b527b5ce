"""`explain` on systems whose causes are known, beside two plain ways to judge a variable."""

import sys
import time
from itertools import chain

import numpy as np
import pandas as pd
from subjects.planted_systems import DESIGNS, SPACE, SYSTEMS, System, measure

from hairpin.causal.discovery.independence import RegressionTest
from hairpin.causal.explanation import explain_runs
from hairpin.scenarios.variables import Floats

TESTS, REPETITIONS, FIRST_SEED = 200, 8, 1000
_METHODS = ("explain", "one at a time", "regression")


def true_effect(system: System, points: Floats, column: int) -> float:
    """The chance of a violation at the worst value less that at the safest, by brute force."""
    variable = SPACE.variables[column]
    chances = []
    for code in np.linspace(variable.low, variable.high, int(min(variable.size, 11))):
        changed = np.repeat(points, 400, axis=0)
        changed[:, column] = code
        chances.append(
            (measure(system, changed, np.random.default_rng(0)) <= 0).reshape(len(points), -1).mean(1)
        )
    return float(np.ptp(chances, axis=0).mean())


def scores(system: System, points: Floats, margins: Floats) -> dict[str, float]:
    started = time.process_time()
    causes = explain_runs(SPACE, points, margins[:, np.newaxis]).causes
    found = {"seconds": time.process_time() - started}
    true = {SPACE.names[column] for column in system.causes}
    idle = [cause for cause in causes if cause.variable not in true]
    found["explain first"] = {cause.variable for cause in causes[: len(true)]} == true
    found["explain zero"] = np.mean([cause.low <= 0 <= cause.high for cause in idle])
    found["named"] = sum(cause.finding == "cause" for cause in causes if cause.variable in true) / len(true)
    found["falsely named"] = np.mean([cause.finding == "cause" for cause in idle])
    found["covered"] = np.mean(
        [
            cause.low <= true_effect(system, points, SPACE.column(cause.variable)) <= cause.high
            for cause in causes
            if cause.variable in true
        ]
    )
    test = RegressionTest(SPACE, points, (margins <= 0).astype(float))
    for method, held in (("one at a time", []), ("regression", test.inputs)):
        p_values = {SPACE.names[column]: test.p_value(column, held) for column in test.inputs}
        found[f"{method} first"] = set(sorted(p_values, key=p_values.__getitem__)[: len(true)]) == true
        found[f"{method} zero"] = np.mean([p > 0.05 for name, p in p_values.items() if name not in true])
    return found


def row(design: str) -> list[str]:
    frame = pd.DataFrame(
        {"system": name} | scores(system, *DESIGNS[design](system, TESTS, np.random.default_rng(seed)))
        for name, system in SYSTEMS.items()
        for seed in range(FIRST_SEED, FIRST_SEED + REPETITIONS)
    )
    by_system = frame.set_index("system").astype(float).groupby("system", sort=False).mean()
    print(f"{design}:\n{by_system[['explain first', 'explain zero', 'named']].round(2)}", file=sys.stderr)
    means = by_system.mean()
    return [
        design,
        *(" / ".join(f"{means[f'{method} {key}']:.0%}" for method in _METHODS) for key in ("first", "zero")),
        f"{by_system['explain zero'].min():.0%}",
        f"{means['named']:.0%}",
        f"{means['falsely named']:.1%}",
        f"{means['covered']:.0%}",
        f"{means['seconds']:.1f}",
    ]


if __name__ == "__main__":
    print(f"{TESTS} tests, {REPETITIONS} repetitions of each system. In threes: {' / '.join(_METHODS)}.")
    header = [
        "Tests chosen",
        "True causes first",
        "Idle interval holds zero",
        "on the worst system",
        "Causes named",
        "Idle named",
        "True effect held",
        "Processor seconds",
    ]
    for cells in chain([header, ["---"] * len(header)], map(row, sys.argv[1:] or DESIGNS)):
        print(f"| {' | '.join(cells)} |", flush=True)
