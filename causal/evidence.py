"""Runs as the evidence for one verdict: each scenario once, and few enough to fit models to."""

from dataclasses import dataclass

import numpy as np

from ..scenarios.variables import Flags, Floats

MOST_SCENARIOS = 2000


@dataclass(frozen=True)
class Evidence:
    points: Floats
    outcomes: Floats  # the share of a scenario's runs that violated, and its severity
    weights: Floats  # how many scenarios each stands for

    @property
    def failing(self) -> Flags:
        return self.outcomes[:, 0] >= 0.5


def severity(margins: Floats) -> Floats:
    """From 0 (the safest run) to 1 (the worst), over the requirements in the columns.

    Unlike closeness it also tells violations apart, which is all there is to learn once a search fails every time.
    A rig's 1000 for "no such actor" is merely far.
    """
    squashed = np.full(margins.shape, -1.0)
    for column, own in enumerate(np.clip(margins, -1e300, 1e300).T):
        known = ~np.isnan(own)
        sizes = np.unique(np.abs(own[known & (own != 0)]))
        typical = np.quantile(sizes, 0.5, method="lower") if len(sizes) else 1.0
        squashed[known, column] = -own[known] / (typical + np.abs(own[known]))
    worst = squashed.max(axis=1)
    return np.asarray((worst - worst.min()) / (np.ptp(worst) or 1.0))


def gather(points: Floats, margins: Floats, seed: int, most: int = MOST_SCENARIOS) -> Evidence:
    """Repeats are merged: on a pool or a steady rig they are copies, and would pass for more evidence."""
    different, group = different_rows(points)
    counts = np.bincount(group)
    columns = ((margins <= 0).any(axis=1), severity(margins))
    outcomes = np.column_stack([np.bincount(group, column) / counts for column in columns])
    weights = np.ones(len(different))
    if len(different) > most:
        # The rarer verdict gets up to half of the sample.
        rng, violated = np.random.default_rng(seed), outcomes[:, 0] > 0
        rare, common = sorted((np.flatnonzero(violated), np.flatnonzero(~violated)), key=len)
        taken = min(len(rare), most // 2)
        weights[:] = 0.0
        for rows, count in ((rare, taken), (common, most - taken)):
            weights[rng.choice(rows, count, replace=False)] = len(rows) / max(count, 1)
    return Evidence(different[weights > 0], outcomes[weights > 0], weights[weights > 0])


def different_rows(points: Floats) -> tuple[Floats, np.ndarray]:
    """Like `np.unique` along the rows, several times faster."""
    rows = np.ascontiguousarray(points + 0.0)
    keys = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1])))[:, 0]
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first], group
