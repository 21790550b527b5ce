"""How many tests `cover` needs for every pair or triple, beside CoverTable, `random` and the fewest possible.

python benchmarks/cover_sizes.py [--seeds 3] [--alone] [NAME ...]
"""

import argparse
import time
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from covertable.main import Controller

from hairpin.harness.plugins.registry import generator_class
from hairpin.scenarios.bins import Bins
from hairpin.scenarios.sources.toml import load_space, space_from_dict
from hairpin.scenarios.space import Space
from hairpin.scenarios.variables import Floats

_RANDOM_TESTS = 4000


class Problem(NamedTuple):
    sizes: list[int]
    strength: int = 2
    #: Each is a pair of (variable, value) that may not meet.
    forbidden: tuple[tuple[tuple[int, int], tuple[int, int]], ...] = ()


def _forbidding(sizes: list[int], count: int, strength: int = 2) -> Problem:
    rng = np.random.default_rng(count)
    pairs = (rng.choice(len(sizes), 2, replace=False).tolist() for _ in range(count))
    return Problem(
        sizes, strength, tuple(tuple((c, int(rng.integers(sizes[c]))) for c in own) for own in pairs)
    )


PROBLEMS = {
    "3^4": Problem([3] * 4),
    "2^10": Problem([2] * 10),
    "2^100": Problem([2] * 100),
    "3^13": Problem([3] * 13),
    "4^5": Problem([4] * 5),
    "5^6": Problem([5] * 6),
    "5^10": Problem([5] * 10),
    "5^20": Problem([5] * 20),
    "6^8": Problem([6] * 8),
    "4^15 3^17 2^29": Problem([4] * 15 + [3] * 17 + [2] * 29),
    "5^3 4^3 3^4 2^5, constrained": _forbidding([5] * 3 + [4] * 3 + [3] * 4 + [2] * 5, 12),
    "2^11, triples": Problem([2] * 11, 3),
    "3^6, triples": Problem([3] * 6, 3),
    "5^6, triples": Problem([5] * 6, 3),
    "5^10, triples": Problem([5] * 10, 3),
    "4^2 3^3 2^5, constrained, triples": _forbidding([4] * 2 + [3] * 3 + [2] * 5, 6, 3),
}


def space_of(problem: Problem) -> Space:
    content = {
        "variables": {f"x{c}": {"values": [*range(size)]} for c, size in enumerate(problem.sizes)},
        "constraints": [f"x{a} != {u} or x{b} != {v}" for (a, u), (b, v) in problem.forbidden],
        "requirements": {"clear": {"measure": "gap", "above": 0.0}},
    }
    return space_from_dict(content, "benchmark")


def first_showings(space: Space, points: Floats, strength: int) -> list[np.ndarray]:
    """For each set of variables, the row at which each of its combinations first came."""
    bins = Bins(space)
    rows, found = bins.of(points), []
    for columns in combinations(bins.varying, strength):
        active = np.flatnonzero((rows[:, columns] >= 0).all(axis=1))
        keys = np.ravel_multi_index(rows[active][:, columns].T, bins.counts[list(columns)])
        found.append(active[np.unique(keys, return_index=True)[1]])
    return found


def peer(problem: Problem, seed: int, seconds: float) -> Floats:
    """Its greedy array, then annealed for as long as `cover` took in all, and at least a second."""

    def differs(column: int, value: int) -> dict[str, Any]:
        return {"operator": "ne", "left": f"x{column}", "value": value}

    factors = {f"x{column}": [*range(size)] for column, size in enumerate(problem.sizes)}
    rules = [{"operator": "or", "conditions": [differs(*one) for one in pair]} for pair in problem.forbidden]
    controller = Controller(factors, strength=problem.strength, constraints=rules, salt=str(seed))
    rows = controller.optimize(
        list(controller.make_async()), {"budget_ms": 1000 * max(seconds, 1), "seed": seed}
    )
    return np.array([[row[name] for name in factors] for row in rows], dtype=float)


def measured(space: Space, strength: int, problem: Problem | None, seeds: int) -> list[str]:
    sizes: dict[str, list[float]] = {"cover": [], "CoverTable": [], "random": [], "seconds": []}
    for seed in range(seeds):
        drawn = first_showings(space, space.sample(np.random.default_rng(seed), _RANDOM_TESTS), strength)
        sizes["random"].append(max(own.max(initial=0) for own in drawn) + 1)
        started, wall = time.process_time(), time.monotonic()
        generator = generator_class("cover")(space, seed, options={"strength": strength})
        arrays = {"cover": space.encode(generator.ask(_RANDOM_TESTS))}
        sizes["seconds"].append(time.process_time() - started)
        if problem:
            arrays["CoverTable"] = peer(problem, seed, time.monotonic() - wall)
        for name, points in arrays.items():
            is_whole = sum(map(len, first_showings(space, points, strength))) >= sum(map(len, drawn))
            sizes[name].append(len(points) if is_whole and space.allows(points).all() else np.inf)
    means = [f"{np.mean(own):.1f}".removesuffix(".0") if own else "" for own in sizes.values()]
    return [str(max(map(len, drawn))), *means]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=[*PROBLEMS, "driving", "cut-in"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="without CoverTable")
    given = parser.parse_args()
    print("| Values ^ variables | At least | `cover` | CoverTable | `random` | CPU seconds of `cover` |")
    print("| --- " * 6 + "|")
    for name in given.names:  # row by row, since CoverTable takes minutes on the wide ones
        own = PROBLEMS.get(name)
        space, strength = (space_of(own), own.strength) if own else (load_space(name), 2)
        cells = measured(space, strength, None if given.alone else own, given.seeds)
        print(f"| {' | '.join([name, *cells])} |", flush=True)
