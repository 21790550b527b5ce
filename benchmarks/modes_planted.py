"""How many modes are reported on systems with planted bugs, beside two plain ways to count different failures.

python benchmarks/modes_planted.py [--systems 10] [GENERATOR ...]
"""

import argparse
import time

import numpy as np
import pandas as pd
from _common import print_table
from sklearn.cluster import HDBSCAN
from subjects.planted_bugs import SHAPES, PlantedSystem

from hairpin.causal.modes import split_into_modes
from hairpin.harness.plugins.registry import generator_class
from hairpin.scenarios.geometry import embedding
from hairpin.scenarios.variables import Floats

GENERATORS = ("random", "scout")
TESTS, FIRST_SEED = 200, 500
SIZES = (2_000, 20_000, 100_000)
# On the noisy rig, a bug shows this often, and any test fails by a fluke that often.
RECURRENCE, FLUKES, NOISY_TESTS = 0.6, 0.01, 20_000


def session(system: PlantedSystem, name: str, seed: int) -> Floats:
    generator, scenarios = generator_class(name)(system.space, seed), []
    for _ in range(TESTS):
        scenarios += generator.ask(1)
        generator.tell(system.outcome(scenarios[-1]))
    return system.space.encode(scenarios)


def clusters(system: PlantedSystem, failures: Floats) -> int:
    """Of the failures alone, in all variables. A failure in no cluster counts as one."""
    if len(failures) < 2:
        return len(failures)
    labels = HDBSCAN(min_cluster_size=2, copy=True).fit_predict(embedding(system.space, failures))
    return int(labels.max() + 1 + (labels < 0).sum())


def scores(system: PlantedSystem, points: Floats, is_noisy: bool = False) -> dict[str, float]:
    space, margins, hits = system.space, system.margins(points), system.hits(points)
    if is_noisy:
        shows, flukes = np.random.default_rng(1).random((2, len(points))) < [[RECURRENCE], [FLUKES]]
        margins = np.where(flukes, -0.01, np.where(shows, margins, np.abs(margins) + 1e-9))
    started = time.process_time()
    modes = split_into_modes(space, points, margins <= 0, margins)
    seconds, bugs, failures = time.process_time() - started, hits.any(axis=0).sum(), points[margins <= 0]
    right = [
        {clause.column for clause in mode.clauses}
        == {*system.bugs[hits[mode.members].sum(axis=0).argmax()].columns}
        for mode in modes
        if mode.is_firm
    ]
    return {
        "Bugs hit": bugs,
        "Modes": len(modes),
        "Within 1: modes": abs(len(modes) - bugs) <= 1,
        "Within 1: clusters": abs(clusters(system, failures) - bugs) <= 1,
        "Within 1: cells": abs(len(np.unique(space.cells(failures), axis=0)) - bugs) <= 1,
        "Firm rules with just the bug's variables": np.mean(right) if right else np.nan,
        "Seconds": seconds,
    }


def print_means(title: str, rows: list[tuple[str, dict[str, float]]]) -> None:
    frame = pd.DataFrame([found for _, found in rows], [name for name, _ in rows], dtype=float)
    means = pd.concat([frame.groupby(level=0, sort=False).mean(), frame.mean().to_frame("all").T])
    print_table([title, *means], ([name, *(f"{mean:.2f}" for mean in row)] for name, row in means.iterrows()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("generators", nargs="*", default=GENERATORS)
    parser.add_argument("--systems", type=int, default=10, help="of each shape")
    given = parser.parse_args()
    systems = [
        (PlantedSystem(shape, FIRST_SEED + seed), seed) for shape in SHAPES for seed in range(given.systems)
    ]
    for name in given.generators:
        print_means(f"`{name}`", [(s.shape, scores(s, session(s, name, seed))) for s, seed in systems])
    for size, is_noisy in (*((size, False) for size in SIZES), (NOISY_TESTS, True)):
        rng = np.random.default_rng(0)
        print_means(
            f"{size:,} random tests" + " on a noisy rig" * is_noisy,
            [(s.shape, scores(s, s.space.sample(rng, size), is_noisy)) for s, _ in systems[:: given.systems]],
        )
