"""The CPU time that a command spends on its coverage and untried regions, beside plain sets of pairs.

python benchmarks/coverage_cost.py
"""

import time
from itertools import combinations
from typing import Any

import numpy as np
from _common import print_table

from hairpin.harness.results.coverage import Coverage
from hairpin.scenarios.bins import Bins
from hairpin.scenarios.sources.toml import load_space, space_from_dict
from hairpin.scenarios.space import Space

_UNIT = {"min": 0.0, "max": 1.0}
_MOST_PAIRS_IN_SETS = 3_000_000


def made(variables: dict[str, Any], *constraints: str) -> Space:
    requirements = {"clear": {"measure": "gap", "above": 0.0}}
    content = {"variables": variables, "requirements": requirements, "constraints": [*constraints]}
    return space_from_dict(content, "benchmark")


def ranges(count: int, **keys: Any) -> dict[str, Any]:
    return {f"x{column}": _UNIT | keys for column in range(count)}


def row(name: str, space: Space, tests: int) -> list[str]:
    points = space.sample(np.random.default_rng(0), tests)
    started = time.process_time()
    coverage = Coverage(space, points, np.ones(tests, dtype=bool))
    share = coverage.to_json()["coverage"]
    own_s, baseline = time.process_time() - started, ""
    if tests * len(space.names) ** 2 / 2 <= _MOST_PAIRS_IN_SETS:
        rows, started = Bins(space).of(points)[:, :-1].tolist(), time.process_time()
        _ = {pair for bins in rows for pair in combinations(enumerate(bins), 2)}
        baseline = f"{1000 * (time.process_time() - started):,.0f}"
    return [
        name,
        f"{tests:,}",
        f"{'about ' * (not coverage.is_exact)}{share:.1%}",
        f"{1000 * own_s:,.0f}",
        baseline,
    ]


if __name__ == "__main__":
    driving, long_list = load_space("driving"), {"values": [*range(100_000)]}
    chain = (f"x{column} + x{column + 1} < 1.5" for column in range(7))
    kinds = {"kind": {"values": [0, 1]}}
    cases = [
        *(("`driving`", driving, tests) for tests in (20, 300, 100_000)),
        ("8 ranges", made(ranges(8)), 50),
        ("8 ranges, 7 constraints", made(ranges(8), *chain), 50),
        ("100 ranges", made(ranges(100)), 100),
        ("10,000 ranges", made(ranges(10_000)), 100),
        ("1,000 conditional ranges", made(kinds | ranges(1000, when={"kind": [1]})), 100),
        ("3 lists of 100,000 values", made(dict.fromkeys("abc", long_list) | ranges(5)), 1000),
    ]
    print_table(
        ["Space", "Random tests", "Coverage", "Milliseconds", "Sets of the tried pairs alone"],
        (row(*case) for case in cases),
    )
