"""Distinct failures in 50 tests on real runs of flaky rigs, in 20 repetitions.

    python benchmarks/scout_flaky.py [GENERATOR ...]

`scout` learns from the order in which a variable's values are listed, so it also runs with those lists shuffled.
"""

import logging
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from _common import compared, print_table, pylot_data
from scout_bugs import GENERATORS

from hairpin.harness.output.text import with_interval
from hairpin.scenarios import Space, load_space

POOLS = ("beamng-town", "carla-pid")


def shuffled(space: Space) -> Space:
    rng = np.random.default_rng(0)
    variables = (
        v if v.ordered else replace(v, values=tuple(rng.permutation(v.values).tolist()))
        for v in space.variables
    )
    return replace(space, variables=tuple(variables))


def distinct(pool: Path, name: str, shuffle: bool = False) -> str:
    space = load_space(str(pool.with_suffix(".toml")))
    options = {"backend": f"recorded:{pool}", "space": shuffled(space) if shuffle else space}
    row = compared([GENERATORS[name]], 20, tests=50, workers=1, **options).summary.iloc[0]
    return with_interval(row.distinct, row.distinct_low, row.distinct_high, 1)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    pools = [pylot_data().parent / "reruns" / f"{name}.csv" for name in POOLS]
    rows = [[f"`{name}`", *(distinct(pool, name) for pool in pools)] for name in sys.argv[1:] or GENERATORS]
    rows.append(["`scout`, lists shuffled", *(distinct(pool, "scout", shuffle=True) for pool in pools)])
    print_table(["Generator", *POOLS], rows)
