"""The exact rate from tests that were drawn at random. A search's share of failures is no rate, and gets none."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from .rate import binomial_rate
from .record import Record

_RANDOM = "random"
# `random` repeats no scenario. Where some are likelier than others, that shows once it has used up this share.
_MOST_USED_UP = 0.05


class PlainRate(NamedTuple):
    """Among the `tests` that could be set up. `high` counts errors as violations."""

    rate: float
    low: float
    high: float
    tests: int
    errors: int

    def to_json(self) -> dict[str, float]:
        return {"rate": self.rate, "low": self.low, "high": self.high}


def rate_of(statuses: Iterable[str]) -> PlainRate | None:
    count = Counter(statuses)
    if not (tests := count.total() - count["invalid"]):
        return None
    found = binomial_rate(count["violation"], count["error"], tests)
    return PlainRate(found.rate or 0.0, found.low, found.high, tests, count["error"])


def plain_rate(record: Record) -> PlainRate | None:
    return rate_of(drawn_statuses(record))


def drawn_statuses(record: Record) -> list[str]:
    """Of an evaluation of independent rows, or of the `random` sessions.

    Tests that ended past the budget count here: to leave them out would favour the short ones.
    """
    if (plan := record.plan) is None or record.findings is not None:
        return []
    names = [choice.name for choice in plan.generators if plan.independent or choice.use == _RANDOM][:1]
    parts = [part.tests[part.tests["generator"].isin(names)] for part in (record, record.late) if part]
    if plan.until_dry:
        # How long it went on after these depends on their results, which would bend the interval.
        parts = [pd.concat(parts).groupby("repetition").head(plan.until_dry)]
    if not plan.independent:
        space, has_prior = record.space, bool(plan.prior.source or plan.prior.random_runs)
        longest = parts[0].groupby("repetition").size().max() if len(parts[0]) else 0
        is_uneven = any(variable.when or getattr(variable, "log", False) for variable in space.variables)
        # It also avoids a prior's scenarios, which may be the very ones that fail.
        may_run_out = math.isfinite(space.size) or not plan.rig.declared.is_self_contained
        if (has_prior and may_run_out) or (is_uneven and longest > _MOST_USED_UP * space.size):
            return []
    return [status for part in parts for status in part["status"]]
