"""The ART family beside random testing, on block, strip and point regions in two dimensions."""

import math
from collections.abc import Callable

import numpy as np
from _common import print_table

from hairpin.harness.output.text import with_interval
from hairpin.harness.plugins.registry import generator_class
from hairpin.harness.results.reliability import reliability
from hairpin.scenarios import Range, Requirement, Space

SPACE = Space(
    "square",
    (Range("x", 0.0, 1.0), Range("y", 0.0, 1.0)),
    (Requirement("ok", "m", 0.0, True),),
    ("ok",),
    ("x", "y"),
)
REPETITIONS = {"random": 1000, "art": 1000, "art-mirror": 200, "art-filter": 200, "dmart": 200, "mdart": 200}
RATES = (0.01, 0.001)
MOST_TESTS = 2000  # sessions that find nothing by then are censored
POINTS = 50

Region = Callable[[np.ndarray], np.ndarray]


def block(rate: float, rng: np.random.Generator) -> Region:
    side = math.sqrt(rate)
    corner = rng.uniform(0, 1 - side, 2)
    return lambda points: ((points >= corner) & (points < corner + side)).all(axis=1)


def strip(rate: float, rng: np.random.Generator) -> Region:
    """From one side of the square to the opposite one."""
    start, end = rng.uniform(0, 1 - rate, 2)
    along, across = rng.permutation(2)
    return lambda points: (
        abs(points[:, across] - start - (end - start) * points[:, along] - rate / 2) < rate / 2
    )


def spots(rate: float, rng: np.random.Generator) -> Region:
    radius = math.sqrt(rate / POINTS / math.pi)
    middles = rng.uniform(radius, 1 - radius, (POINTS, 2))
    return lambda points: (((points[:, np.newaxis] - middles) ** 2).sum(axis=2) < radius**2).any(axis=1)


CASES = [
    (name, shape, rate)
    for name, shape in (("block", block), ("strip", strip), ("point", spots))
    for rate in RATES
]


def first_failures(method: str, seed: int) -> np.ndarray:
    """These generators never look at an outcome, so one sequence of tests serves every region."""
    rng = np.random.default_rng([seed, 1])
    regions = [shape(rate, rng) for _, shape, rate in CASES]
    generator, first = generator_class(method)(SPACE, seed), np.full(len(CASES), np.nan)
    for done in range(0, MOST_TESTS, 100):
        points = np.array([list(scenario.values()) for scenario in generator.ask(100)])
        for case in np.flatnonzero(np.isnan(first)):
            if (hits := regions[case](points)).any():
                first[case] = done + hits.argmax() + 1
        if not np.isnan(first).any():
            break
    return first


if __name__ == "__main__":
    rows, blocks = [], {}
    for method, repetitions in REPETITIONS.items():
        first = np.array([first_failures(method, seed) for seed in range(repetitions)]).T
        measures = [reliability(own, np.full(repetitions, MOST_TESTS), ~np.isnan(own)) for own in first]
        rows.append(
            [f"`{method}`", *(f"{with_interval(m.f, m.f_low, m.f_high, 0)}; {m.s:.0f}" for m in measures)]
        )
        blocks[method] = measures[1].f
    print_table(["F; S", *(f"{name}, {rate:.1%}" for name, _, rate in CASES)], rows)
    print(f"On the 0.1% block, art needs {1 - blocks['art'] / blocks['random']:.1%} fewer tests than random.")
