"""What `estimate` returns: the rate, what makes it up, and its gate."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from ...scenarios.options import Options
from ...scenarios.outcome import Draw
from ...scenarios.variables import Flags, Floats, Variable
from ..budget import counted
from .gate import GREEN, UNPROVEN, VIOLATED
from .rate import TAIL, Rate, WeightedTests, effective_count
from .record import Record
from .results import Results

_MARKS = 40
_BIN_EDGES = ndtr(np.arange(-3.0, 3.5))  # as quantiles: fine in the tails, where rare failures are
_MOST_VALUES_APART = 12


class Sampling(Options):
    """What the store keeps about an estimate, beside its tests."""

    #: The operating conditions in words, as the backend could honour them.
    conditions: list[str]
    is_even: bool
    #: How many rows the sample has, if there is one.
    rows: int | None = None
    max_rate: float | None = None
    #: How often a result was seen, and tests were then added.
    extensions: int = 0


class Portion(NamedTuple):
    """A part of the rate. Where that has only bounds, so has this."""

    share: float
    rate: float | None
    low: float
    high: float


class Estimate(Results):
    """Tests that ended past the budget count in the rate: to leave them out would favour the short ones."""

    @cached_property
    def sampling(self) -> Sampling:
        return Sampling.parse(self.record.sampling, str(self.record.source))

    @cached_property
    def interval(self) -> Rate:
        return self._rate_of(self.weighted)

    @property
    def rate(self) -> float | None:
        """The probability of a violation under the operating conditions; None where there is only a bound."""
        return self.interval.rate

    @property
    def low(self) -> float:
        return self.interval.low

    @property
    def high(self) -> float:
        """With errors as violations."""
        return self.interval.high

    @cached_property
    def weighted(self) -> WeightedTests:
        plan, draws = (
            self.record.plan,
            self._gathered(lambda part: part.details[list(Draw._fields)].to_numpy(float)),
        )
        return WeightedTests(
            draws[:, 0],
            draws[:, 1],
            draws[:, 2],
            self._gathered(lambda part: part.tests["status"].to_numpy(object)),
            self._gathered(lambda part: np.where(part.judged[:, np.newaxis], part.margins(), np.nan)),
            plan is not None and list(self.record.space.target) == plan.space["target"],
        )

    @cached_property
    def accrual(self) -> pd.DataFrame:
        """The rate and its interval as they stood after so many `tests`."""
        count = len(self.weighted.weights)
        marks = sorted({math.ceil(count * mark / _MARKS) for mark in range(1, _MARKS + 1)} - {0})
        rows = [(mark, *self._rate_of(self.weighted.first(mark))[:3]) for mark in marks]
        return pd.DataFrame(rows, columns=["tests", "rate", "low", "high"]).astype({"rate": float})

    @cached_property
    def by_mode(self) -> list[dict[str, Any]]:
        """The likeliest first. Late violations that no rule covers have the mode None."""
        numbers = self._gathered(
            lambda part: self.mode_numbers if part is self.record else self._late_modes(part)
        )
        named: dict[int, tuple[Any, ...]] = {0: (None, None, None)}
        named |= {m.number: (m.number, m.failure.rule, m.failure.requirement) for m in self.seen_modes}
        found = [
            dict(zip(("mode", "rule", "requirement"), named[number], strict=True))
            | self._portion(own)._asdict()
            | {"avoidable": avoidable.share if (avoidable := self._avoidable_among(own)) else None}
            for number in named
            if (own := self._violated & (numbers == number)).any()
        ]
        return sorted(found, key=lambda mode: -mode["share"])

    @cached_property
    def avoidable(self) -> Portion | None:
        """The part in which the reference passes. Its upper bound includes the failures that it did not judge."""
        return self._avoidable_among(self._violated)

    @cached_property
    def variable_weights(self) -> dict[str, float]:
        """Shares, the largest first, of how far the failures' values depart from the usual ones."""
        if self.rate is None:
            return {}
        valid = self.weighted.statuses != "invalid"
        points, parts = self._gathered(lambda part: part.points)[valid], self.weighted.parts[valid]
        found = {
            variable.name: _departure(variable, codes, parts, self._violated[valid])
            for variable, codes in zip(self.record.space.variables, points.T, strict=True)
        }
        return {
            name: found[name] / sum(found.values())
            for name in sorted(found, key=lambda n: -found[n])
            if found[name]
        }

    def share_with(self, status: str) -> float:
        """Of the operating conditions."""
        parts = self.weighted.parts
        return float(parts[self.weighted.statuses == status].sum() / (parts.sum() or 1.0))

    @property
    def unwarning(self) -> list[str]:
        """The targeted requirements whose margins did not warn of a failure."""
        return [
            r.name
            for r, is_so in zip(self.record.space.targets, self.weighted.unwarning, strict=True)
            if is_so
        ]

    # The gate

    @cached_property
    def gated(self) -> Rate:
        """With the breaches of what only a gate holds, since a car that stands still hits nothing."""
        breached = self._gathered(lambda part: part.breaks_gate)
        return self._rate_of(
            replace(self.weighted, statuses=np.where(breached, "error", self.weighted.statuses))
        )

    @cached_property
    def more_tests(self) -> int | None:
        """About how many would settle `max_rate`. 0 where it is settled, and None where no number would."""
        limit, rows, count = self.sampling.max_rate, self.sampling.rows, len(self.weighted.weights)
        if limit is None or self.gated.high < limit or self.low >= limit:
            return None if limit is None else 0
        best = self.gated._replace(low=self.gated.feared, high=self.gated.feared)
        if not count or (rows and best.from_rows(rows, self._tail / 2).high >= limit):
            return None
        if self.gated.feared >= limit > (self.rate or 0.0):
            return None
        times = self.gated.times_the_tests(limit, self._tail, self._tail / 2)
        return None if math.isinf(times) else int(float(f"{1.05 * count * (times - 1) + 1:.2g}"))

    def decide_rate(self) -> tuple[int, str | None]:
        if (limit := self.sampling.max_rate) is None:
            return GREEN, None
        if not self.gate.verdicts:
            return self.gate.decide(enforced=False)
        if self.low >= limit:
            return VIOLATED, f"The gate fails: the rate is above {limit:g}. More tests will not change that."
        if self.gated.high >= limit:
            return (
                VIOLATED,
                f"The gate fails: the rate may be {self.gated.high:.2g}, not below {limit:g}. {self._remedy()}",
            )
        if self.gate.doubt:
            return UNPROVEN, f"The gate cannot pass: {self.gate.doubt}"
        return GREEN, None

    def fails_gate(self) -> bool:
        """With `max_rate`, whether that fails; without, as for any session."""
        return super().fails_gate() if self.sampling.max_rate is None else self.decide_rate()[0] != GREEN

    def _remedy(self) -> str:
        rows, limit = self.sampling.rows, self.sampling.max_rate or 0.0
        if self.more_tests:
            remedy = f"About {counted(self.more_tests, 'more test')} would settle it: raise the budget, and keep --out."
        elif rows and self.gated.feared < limit:
            remedy = f"No number of tests would settle it: the sample needs more than {rows:,} rows."
        elif self.interval.feared >= limit and (self.weighted.statuses == "error").any():
            remedy = "Errors count as failures, so more tests would not settle it. Mend the rig."
        else:
            remedy = "More tests are unlikely to settle it."
        held = " or ".join(self.record.space.gate)
        breaches = f"That includes the tests that broke {held}, which a gate holds unless --target is given. "
        return breaches * (self.gated.feared > self.interval.feared) + remedy

    def to_json(self) -> dict[str, Any]:
        content: dict[str, Any] = super().to_json() | {
            **{
                name: getattr(self.interval, name)
                for name in ("rate", "low", "high", "basis", "effective", "unwarned")
            },
            "tests": len(self.weighted.weights),
            "by_mode": self.by_mode,
            "avoidable": self.avoidable and self.avoidable._asdict(),
            "variable_weights": self.variable_weights,
            "conditions": self.sampling.conditions,
            "accrual": self.accrual.to_dict("list"),
            "max_rate": self.sampling.max_rate,
            "more_tests": self.more_tests,
        }
        if self.sampling.max_rate is not None:
            content["gate"]["exit_code"] = self.decide_rate()[0]
        return content

    @property
    def _tail(self) -> float:
        """Whoever adds tests until the gate passes gets ever stricter bounds, which err in 5% of cases in all."""
        return math.ldexp(TAIL, -self.sampling.extensions)

    @property
    def _violated(self) -> Flags:
        return np.asarray(self.weighted.statuses == "violation")

    def _rate_of(self, tests: WeightedTests) -> Rate:
        found = tests.rate(self._tail)
        return found.from_rows(self.sampling.rows, self._tail) if self.sampling.rows else found

    def _gathered(self, of: Any) -> np.ndarray:
        """From the counted and the late tests, in the order in which they were drawn."""
        parts = [part for part in (self.record, self.record.late) if part]
        order = np.argsort(np.concatenate([part.tests["test"].to_numpy() for part in parts]))
        return np.asarray(np.concatenate([of(part) for part in parts])[order])

    def _late_modes(self, late: Record) -> np.ndarray:
        numbers = np.zeros(len(late.tests), dtype=np.intp)
        for mode in reversed(self.seen_modes):
            broke = late.margins()[:, late.space.target.index(mode.failure.requirement)] <= 0
            numbers[broke & mode.failure.covers(late.points)] = mode.number
        return numbers

    def _portion(self, own: Flags, whole: Flags | None = None, doubtful: Flags | None = None) -> Portion:
        parts, statuses = (
            self.weighted.parts,
            np.where(self.weighted.statuses == "invalid", "invalid", "pass"),
        )
        statuses = np.where(
            own, "violation", statuses if doubtful is None else np.where(doubtful, "error", statuses)
        )
        bounds = self._rate_of(replace(self.weighted, statuses=statuses))
        share, of_all = (
            float(parts[own].sum() / parts[rows].sum())
            for rows in (self._violated if whole is None else whole, self._violated)
        )
        return Portion(share, self.rate and self.rate * of_all, bounds.low, min(bounds.high, self.high))

    def _avoidable_among(self, rows: Flags) -> Portion | None:
        yes, no = (
            self._gathered(lambda part, side=side: part.details["avoidable"].isin([side]).to_numpy())
            for side in (True, False)
        )
        if not (rows & (yes | no)).any():
            return None
        return self._portion(rows & yes, rows, (rows & ~yes & ~no) | (self.weighted.statuses == "error"))


def _departure(variable: Variable, codes: Floats, parts: Floats, violated: Flags) -> float:
    """The Kullback-Leibler divergence of the failures' values from all, less what chance alone would give."""
    if variable.ordered and variable.size > _MOST_VALUES_APART:
        edges = np.quantile(codes, _BIN_EDGES, weights=parts, method="inverted_cdf")
        codes = np.searchsorted(edges, codes).astype(float)
    bins = np.unique(codes, return_inverse=True)[1]
    usual, failing = (np.bincount(bins, weights) / weights.sum() for weights in (parts, parts * violated))
    seen = failing > 0
    divergence = float(failing[seen] @ np.log(failing[seen] / usual[seen]))
    free = len(usual) - 1
    by_chance = (
        (free + 2 * math.sqrt(2 * free))
        / 2
        * (1 / effective_count(parts[violated]) + 1 / effective_count(parts))
    )
    return divergence - by_chance if divergence > by_chance + 1e-9 else 0.0
