"""All there is to find in a space: every scenario of it, or a large sample, run once each."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from ...scenarios.errors import BackendUnusableError
from ...scenarios.seeds import derive_seed
from ...scenarios.space import Space
from ...scenarios.variables import RANGE_BINS, Floats, Range, Variable, is_binned
from .batches import Simulated, Simulator
from .matching import columns_of_points
from .profile import Profile

log = logging.getLogger(__name__)

DEFAULT_SAMPLE = 1_000_000
_MOST_LISTED = 3_000_000  # a larger space is sampled, to stay within 2 GB
_SCENARIOS_AT_ONCE = 2**18

Cell = tuple[float, ...]


@dataclass(frozen=True)
class Census:
    """`failures` has a row for each distinct failure, the commonest first, and `cells` has their cells."""

    space: Space
    exhaustive: bool
    scenarios: int
    violations: int
    errors: int
    steps: int
    simulation_s: float
    #: How many scenarios broke each requirement, targeted or not.
    broken: dict[str, int]
    failures: pd.DataFrame
    cells: tuple[Cell, ...]
    out: Path | None = None

    @property
    def distinct(self) -> int:
        return len(self.cells)

    @property
    def failure_rate(self) -> float:
        return self.violations / (self.scenarios - self.errors)

    @property
    def failure_rate_interval(self) -> tuple[float, float]:
        """Wilson's 95% interval. Seeds make even an exhaustive census a sample."""
        low, high = binomtest(self.violations, self.scenarios - self.errors).proportion_ci(method="wilson")
        return float(low), float(high)

    @property
    def unseen_chance(self) -> float:
        """Good and Turing's estimate of the chance that one more violation falls in a cell not listed."""
        return (
            int((self.failures["violations"] == 1).sum()) / self.violations if self.violations else math.nan
        )

    def written_to(self, out: Path) -> Self:
        return replace(self, out=out)

    def to_json(self) -> dict[str, Any]:
        counts = ("exhaustive", "scenarios", "violations", "distinct", "errors", "broken", "steps")
        rates = ("failure_rate", "failure_rate_interval", "unseen_chance")
        return {name: getattr(self, name) for name in (*counts, *rates, "simulation_s", "out")}


def take_census(
    simulator: Simulator, profile: Profile, space: Space, sample: int | None = None, seed: int = 0
) -> Census:
    """Of every scenario where the space is finite and no smaller `sample` is asked for."""
    rng = np.random.default_rng(derive_seed(seed, "census"))
    exhaustive = space.size <= min(sample or math.inf, _MOST_LISTED)
    # Compiling is no part of the simulation's time.
    simulator.run(
        profile,
        columns_of_points(simulator.scene, space, space.sample(np.random.default_rng(0), 1)),
        np.zeros(1),
    )

    tallies: list[pd.DataFrame] = []
    broken, errors = Counter[str](), Counter[str]()
    scenarios, steps, simulation_s = 0, 0, 0.0
    for points in _batches(space, rng, None if exhaustive else sample or DEFAULT_SAMPLE):
        seeds = rng.integers(2**31, size=len(points))
        results = simulator.run(profile, columns_of_points(simulator.scene, space, points), seeds)
        margin = _least_margin(space, results)
        errors.update(error for row, error in results.errors.items() if np.isnan(margin[row]))
        if errors.total() == scenarios + len(points):
            raise BackendUnusableError(
                f"Every run ended in an error, most often: {errors.most_common(1)[0][0]}"
            )
        judged = ~np.isnan(margin)
        broken.update(
            {
                r.name: int((r.margin(results.columns[r.measure][judged]) <= 0).sum())
                for r in space.requirements
            }
        )
        tallies = [_by_cell(pd.concat([*tallies, _tally(space, points, seeds, results, margin)]))]
        scenarios, steps = scenarios + len(points), steps + results.steps
        simulation_s += results.stepping_s
    if errors:
        log.warning("%d runs ended in an error, most often: %s", errors.total(), errors.most_common(1)[0][0])

    failing = tallies[0][tallies[0]["violations"] > 0].sort_values(
        "violations", ascending=False, kind="stable"
    )
    cells = tuple(map(tuple, failing.index.to_frame().to_numpy().tolist()))
    violations, failures = int(failing["violations"].sum()), _failures(space, failing, cells, simulator)
    return Census(
        space,
        exhaustive,
        scenarios,
        violations,
        errors.total(),
        steps,
        simulation_s,
        dict(broken),
        failures,
        cells,
    )


def _batches(space: Space, rng: np.random.Generator, sample: int | None) -> Iterator[Floats]:
    listed = space.enumerate() if sample is None else None
    count = sample or int(space.size)
    for start in range(0, count, _SCENARIOS_AT_ONCE):
        size = min(_SCENARIOS_AT_ONCE, count - start)
        yield space.sample(rng, size) if listed is None else listed[start : start + size]


def _least_margin(space: Space, results: Simulated) -> Floats:
    """NaN for a run without a verdict. One whose driver failed has a verdict only if it had broken a target."""
    margin = np.fmin.reduce([r.margin(results.columns[r.measure]) for r in space.targets])
    margin[[row for row in results.errors if margin[row] > 0]] = np.nan
    return margin


def _tally(
    space: Space, points: Floats, seeds: np.ndarray, results: Simulated, margin: Floats
) -> pd.DataFrame:
    """A row for each run that has a verdict, indexed by its cell. The numbered columns are its point."""
    columns: dict[Any, Any] = {
        **dict(enumerate(points.T)),
        **results.columns,
        "seed": seeds,
        "margin": margin,
    }
    counts = {"scenarios": np.ones(len(points), dtype=int), "violations": (margin <= 0).astype(int)}
    runs = pd.DataFrame(columns | counts).set_index(list(space.cells(points).T))
    return runs[~np.isnan(margin)]


def _by_cell(rows: pd.DataFrame) -> pd.DataFrame:
    """One row a cell: its counts, and the run with the least margin."""
    cells = rows.sort_values("margin", kind="stable").groupby(level=list(range(rows.index.nlevels)))
    return cells.first().assign(scenarios=cells["scenarios"].sum(), violations=cells["violations"].sum())


def _failures(
    space: Space, failing: pd.DataFrame, cells: tuple[Cell, ...], simulator: Simulator
) -> pd.DataFrame:
    variables = [space.variables[space.column(name)] for name in space.distinct_by]
    table = {
        "cell": [" / ".join(map(_describe, variables, cell)) for cell in cells],
        "scenarios": failing["scenarios"].to_numpy(),
        "violations": failing["violations"].to_numpy(),
        "failure_rate": (failing["violations"] / failing["scenarios"]).to_numpy(),
        **{
            v.name: [v.value(code) for code in failing[column].tolist()]
            for column, v in enumerate(space.variables)
        },
        **{
            name: failing[name].to_numpy()
            for name in (*simulator.scene.measures_for(space), "duration_s", "seed")
        },
    }
    return pd.DataFrame(table)


def _describe(variable: Variable, code: float) -> str:
    if not is_binned(variable):
        return variable.label(variable.value(code))
    shares = np.array([code, code + 1]) / RANGE_BINS
    if isinstance(variable, Range):
        low, high = replace(variable, integer=False).at(shares)
    else:
        low, high = np.interp(shares, [0, 1], [float(variable.values[end]) for end in (0, -1)])
    return f"{low:.4g} to {high:.4g}" if high > low else f"{low:.4g}"
