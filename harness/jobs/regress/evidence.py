"""Each scenario's runs on the two versions, and whether a changed verdict is more than the rig's noise.

One run of the old version may have been luck, and no repeat on the new one shows that. So each flip gets a number: how
many flips as clear as it noise alone would give in the whole check. Three things can make that small: margins that lie
far apart for the noise seen, a long streak where few verdicts vary, and a rig that repeats itself seed for seed.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np
from scipy.special import ndtr, pdtrc, stdtr

from ....scenarios.outcome import Outcome
from ....scenarios.repeats import Tally, streak_needed
from ....scenarios.space import Space
from ....scenarios.variables import Floats, Scenario

FAILING, PASSING = 1, -1
FEWEST_RUNS, MOST_RUNS = 3, 48  # of a scenario whose verdict flipped, on one version
#: Repeats, of all flips together, before a rig is taken at its word. One run in seven astray would have shown.
TELLING_REPEATS = streak_needed(6 / 7, 0.05)

# The gate's risk of a false alarm is shared among single flips, their number, and a drift of the whole suite.
_RISK_OF_A_FLIP, _RISK_OF_A_COUNT, RISK_OF_A_DRIFT = 0.012, 0.003, 0.009
_MOST_DEGREES = 7  # of Student's t, as real noise has heavier tails than the normal
_MOST_FLUKES_COUNTED = 1.0  # beyond that the estimate is too rough
_AS_FAR = 0.9
_VALUES_OF_A_VERDICT = 3  # how many distances from the median a yes or no can have
_FEWEST_WITNESSES, _WITNESSES = 2, 4
_MOST_SHUFFLED, _SHUFFLES = 100, 4000
_LARGEST_MARGIN = 1e100
_LINE_NUMBER = re.compile(r"(?<=\w):\d+")


def gated(space: Space) -> Space:
    """With all that the gate holds as its targets."""
    return replace(space, target=(*space.target, *space.gate), gate=())


@dataclass
class Runs(Tally):
    """With the seed and the margins of each run that gave a verdict."""

    seeds: list[int | None] = field(default_factory=list)
    rows: list[list[float]] = field(default_factory=list)
    #: A seed's second run that gave the same again. It shows that the seed decides, and is no further sample.
    echoes: set[int] = field(default_factory=set)

    def enter(self, outcome: Outcome, seed: int | None, space: Space) -> None:
        if outcome.error is None:
            margins = (r.margin(outcome.measures.get(r.measure, math.nan)) for r in space.targets)
            row = [m if not abs(m) > _LARGEST_MARGIN else math.copysign(_LARGEST_MARGIN, m) for m in margins]
            if seed is not None and seed in self.seeds and repr(row) == repr(self.with_seed(seed)):
                self.echoes.add(seed)
                return
            self.seeds.append(seed)
            self.rows.append(row)
        self.add(outcome, space)

    @property
    def signatures(self) -> set[str | None]:
        """Of the runs that failed. Any edit of a file moves its lines, so their numbers are left out."""
        verdicts = (outcome for outcome in self.outcomes if outcome.error is None)
        return {o.signature and _LINE_NUMBER.sub("", o.signature) for o in compress(verdicts, self.broken)}

    def with_seed(self, seed: int) -> list[float]:
        return self.rows[self.seeds.index(seed)]

    def margins(self, column: int, most: int | None = None) -> Floats:
        return np.array([row[column] for row in self.rows[:most] if not math.isnan(row[column])])

    def share(self, column: int, most: int | None = None) -> float:
        """Of the runs that break this requirement; NaN where none measured it."""
        known = [row[column] <= 0 for row in self.rows[:most] if not math.isnan(row[column])]
        return sum(known) / len(known) if known else math.nan


@dataclass(eq=False)
class Case:
    scenario: Scenario
    point: Floats
    old: Runs = field(init=False)
    new: Runs = field(init=False)
    #: How many of the old runs the old folders hold. The old backend made the others.
    stored: int = 0
    is_searched: bool = False
    seed: int | None = None
    test: int = 0  # the number of its first verdict on the new version, or else of its first error
    #: The number of that error, where a verdict came after it.
    made_up: int | None = None
    #: The number of its second try, where that ended in an error too.
    vain_retry: int | None = None
    is_invalid: bool = False
    #: What the oracle or a borrowed prior expects the old version to break. It steers the search, and proves nothing.
    expected: frozenset[str] | None = None
    #: The requirements that it breaks in a region where the old version broke them too.
    known: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.old, self.new = Runs(self.point), Runs(self.point)

    @property
    def breaks(self) -> list[int]:
        """In its first run on the new version."""
        return [column for row in self.new.rows[:1] for column, margin in enumerate(row) if margin <= 0]

    @property
    def unmatched(self) -> list[int]:
        """The requirements that it breaks, and that no run of the old version measured."""
        return [column for column in self.breaks if math.isnan(self.old.share(column))]

    def fails_in_a_new_way(self, old_signatures: Collection[str | None]) -> bool:
        """Always with one signature, which the old version never gave. One that gave none cannot be compared."""
        own = self.new.signatures
        is_steady = len(own) == 1 and None not in own and not self.new.passes
        return (
            is_steady
            and any(old_signatures)
            and own.isdisjoint(old_signatures)
            and None not in self.old.signatures
        )

    @property
    def flips(self) -> list[tuple[int, int]]:
        """Each requirement on which its first new run contradicts the old version, with the direction."""
        return [
            (column, FAILING if margin <= 0 else PASSING)
            for row in self.new.rows[:1]
            for column, margin in enumerate(row)
            if (margin <= 0 and (self.old.share(column) <= 0.5 or self.old.share(column, self.stored) <= 0.5))
            or (margin > 0 and self.old.share(column) > 0.5)
        ]


class Flip:
    """One requirement of one case. The margins are turned so that the flip is a fall."""

    def __init__(self, case: Case, column: int, direction: int, old_runs: int | None = None) -> None:
        self.case, self.column, self.direction = case, column, direction
        old, new = case.old.margins(column, old_runs), case.new.margins(column)
        self.gap = direction * float(old.mean() - new.mean())
        self.degrees = len(old) + len(new) - 2
        self.series = [side for side in (old, new) if len(side) > 1]
        self.squares = sum(map(_squares, self.series))
        self._spread = math.sqrt(1 / len(old) + 1 / len(new))
        before, now = ((side <= 0) == (direction == FAILING) for side in (old, new))
        #: Its runs that go against the flip.
        self.exceptions = int(before.sum() + (~now).sum())
        self.is_usual = 2 * now.sum() >= len(now)
        self.runs = max(len(old), len(new))
        # Margins that differ in every run tell all that they can sooner than verdicts do.
        self.most_runs = MOST_RUNS // 2 if len(set(new)) == len(new) > FEWEST_RUNS else MOST_RUNS
        self.fisher_p = _fisher(int(before.sum()), len(old), int(now.sum()), len(new))
        #: How many flips as clear as this one noise alone would give.
        self.flukes = math.inf
        #: Whether it is blamed on the new version.
        self.is_observed = False

    def student_p(self, variance: float, degrees: int) -> float:
        if not variance:
            return float(self.gap <= 0)
        return float(stdtr(min(degrees, _MOST_DEGREES), -self.gap / (math.sqrt(variance) * self._spread)))

    def is_promising(self, runs: int) -> bool:
        """Whether the versions lie further apart than the odd one out of so many runs would."""
        return not self.degrees or self.student_p(self.squares / self.degrees, self.degrees) <= 1 / (runs + 2)


class Weighing:
    """What the runs so far show. With `stored_only`, the old backend's are left out.

    `is_last` says that no more will come, so a rig that has shown no noise at all is believed.
    """

    def __init__(
        self, cases: Sequence[Case], columns: int, is_last: bool = False, stored_only: bool = False
    ) -> None:
        self._cases, self._columns = [case for case in cases if case.new.runs], columns
        self.reruns = [case for case in self._cases if case.stored]
        self.flips = [
            Flip(case, column, direction, case.stored if stored_only else None)
            for case in (self.reruns if stored_only else self._cases)
            for column, direction in case.flips
            if not (stored_only and math.isnan(case.old.share(column, case.stored)))
        ]
        columns_flipped = sorted({flip.column for flip in self.flips})
        #: By requirement, the nearest misses. A measure that stops at zero shows its noise only in passes.
        self.near_misses = {column: self._nearest_misses(column) for column in columns_flipped}
        self._series = {column: self._series_of(column) for column in columns_flipped}
        self.is_noisy = any(np.ptp(series) for own in self._series.values() for series in own)
        self.repeats = sum({flip.case: flip.degrees for flip in self.flips}.values())
        self.is_proven = self.repeats >= TELLING_REPEATS or (is_last and self._seems_steady())
        #: How often the whole suite has run again.
        self.rounds = min((c.new.runs for c in self.reruns if not c.new.keeps_erring), default=1)
        drifts = [self.drift(column) for column in columns_flipped]
        #: By direction, the chance that noise moves the old suite's margins so far.
        self.drift_p = {
            direction: min([1.0, *(drift[direction] * len(drifts) for drift in drifts)])
            for direction in (FAILING, PASSING)
        }
        self._count_flukes()
        self._name(PASSING)
        clearest = self._name(FAILING)
        self.suspects = set(clearest)
        #: Whether there are new failures for sure, even if no single one stands out.
        self.is_worse = bool(clearest) and (
            self.drift_p[FAILING] <= RISK_OF_A_DRIFT
            or any(flip.is_observed for flip in clearest)
            or any(
                flip.flukes <= _MOST_FLUKES_COUNTED and pdtrc(rank, flip.flukes) <= _RISK_OF_A_COUNT
                for rank, flip in enumerate(clearest)
            )
        )

    def is_open(self, flip: Flip, side: Callable[[Case], Runs], most_runs: int) -> bool:
        """Whether more runs on that version could still settle it."""
        runs = side(flip.case).runs
        if flip.is_observed or runs >= min(most_runs, flip.most_runs):
            return False
        return flip.is_promising(runs)

    @cached_property
    def reproduced(self) -> list[Case]:
        """The cases that gave the very margins of the old run with their seed, if most do. A yes or no is too easy."""
        pairs = [
            (c, c.old.with_seed(s), c.new.rows[0]) for c in self._cases if (s := _shared_seed(c)) is not None
        ]
        equal: dict[Case, None] = {}
        for column in {flip.column for flip in self.flips}:
            count = Counter(old[column] for _, old, _ in pairs)
            telling = [
                (case, old[column] == new[column])
                for case, old, new in pairs
                if count[old[column]] == 1 and not math.isnan(old[column])
            ]
            if 3 * sum(is_equal for _, is_equal in telling) >= len(telling):
                equal |= {case: None for case, is_equal in telling if is_equal}
        return list(equal)

    @cached_property
    def seeds_decide(self) -> bool:
        """Whether the rig's noise is known to come from the seed, and to be the same on both versions."""
        witnesses = [c for c in self.reproduced if c.new.runs > 1]
        varied = sum(repr(case.new.rows[0]) != repr(case.new.rows[1]) for case in witnesses)
        return varied >= max(_FEWEST_WITNESSES, len(witnesses) / 2)

    @property
    def witnesses(self) -> list[Case]:
        """Unchanged cases, of which one repeat each tells what kind of noise the rig has."""
        reproduced = (
            [case for case in self.reproduced if not case.flips][:_WITNESSES] if self.is_noisy else []
        )
        return [*reproduced, *(case for own in self.near_misses.values() for case in own)]

    def _nearest_misses(self, column: int) -> list[Case]:
        """Of the passes whose margin has moved."""
        moved = [c for c in self.reruns if 0 < c.new.rows[0][column] != c.old.rows[0][column] > 0]
        return sorted(moved, key=lambda case: case.old.rows[0][column])[:_WITNESSES]

    def _series_of(self, column: int) -> list[Floats]:
        own = [series for flip in self.flips if flip.column == column for series in flip.series]
        return own + [s for case in self.near_misses[column] if len(s := case.new.margins(column)) > 1]

    def _seems_steady(self) -> bool:
        others = [case for case in self.reruns if not case.flips]
        is_alike = bool(others) and all(repr(c.old.rows[0]) == repr(c.new.rows[0]) for c in others)
        return not self.is_noisy and (self.repeats >= FEWEST_RUNS - 1 or is_alike)

    def _count_flukes(self) -> None:
        failing = sum(len(case.breaks) for case in self._cases)
        passing = len(self._cases) * self._columns - failing
        for column, series in self._series.items():
            own = [flip for flip in self.flips if flip.column == column]
            strays = np.sort(np.concatenate([np.zeros(1), *(abs(s - np.median(s)) for s in series)]))
            if len(np.unique(strays)) > _VALUES_OF_A_VERDICT:  # a series without spread has then hit a floor
                series = [s for s in series if np.ptp(s)]
            degrees = sum(len(s) - 1 for s in series)
            pooled = sum(map(_squares, series)) / max(degrees, 1)
            directions = Counter(flip.direction for flip in own)
            flaky = sum(flip.exceptions > 0 for flip in own)
            for flip in own:
                chances = failing if flip.direction == FAILING else passing
                estimates = [chances * flip.fisher_p]
                if self.is_proven and flip.is_usual and flip.gap > 0:
                    as_far = len(strays) - np.searchsorted(strays, _AS_FAR * flip.gap)
                    variance = max(pooled, flip.squares / max(flip.degrees, 1))
                    estimates.append(chances * max(flip.student_p(variance, degrees), as_far / len(strays)))
                # Only scenarios whose verdict varies give flukes. Noise flips them as often one way as the other.
                if self.drift_p[flip.direction] <= RISK_OF_A_DRIFT and flip.runs >= 2 * FEWEST_RUNS:
                    estimates.append((min(flaky / 2, directions[-flip.direction]) + 0.5) * flip.fisher_p)
                if flip.runs >= MOST_RUNS:
                    estimates.append((flaky / 2 + 0.5) * flip.fisher_p * (1 + flip.exceptions))
                flip.flukes = 0.0 if self._follows_its_seed(flip) else min(estimates)

    def _follows_its_seed(self, flip: Flip) -> bool:
        case, seed = flip.case, _shared_seed(flip.case)
        return (
            seed in case.new.echoes
            and (case.old.with_seed(seed)[flip.column] > 0) == (flip.direction == FAILING)
            and self.seeds_decide
        )

    def _name(self, direction: int) -> list[Flip]:
        """By Benjamini and Hochberg's rule. Returns the clearest flip of each case, in order."""
        flips = sorted(
            (f for f in self.flips if f.direction == direction and (f.gap > 0 or not f.flukes)),
            key=lambda f: f.flukes,
        )
        firsts: dict[Case, Flip] = {}
        for flip in flips:
            firsts.setdefault(flip.case, flip)
        clearest = list(firsts.values())
        bar = max(
            (f.flukes for rank, f in enumerate(clearest, 1) if f.flukes <= rank * _RISK_OF_A_FLIP), default=-1
        )
        for flip in flips:
            flip.is_observed = flip.flukes <= bar
        return clearest

    def drift(self, column: int) -> dict[int, float]:
        """A permutation test. On an unchanged rig, any of a scenario's runs might as well have been the old one."""
        runs = np.array(
            [
                [row[column] for row in (case.old.rows[0], *case.new.rows[: self.rounds])]
                for case in self.reruns
                if case.new.runs >= self.rounds
            ]
        ).reshape(-1, self.rounds + 1)
        runs = runs[np.ptp(runs, axis=1) > 0]
        if not len(runs):
            return {FAILING: 1.0, PASSING: 1.0}
        spreads = runs.std(axis=1, keepdims=True)
        # A scenario weighs by the rank of its spread, so that no huge margin swamps the others.
        ranks = np.searchsorted(np.sort(spreads[:, 0]), spreads, side="right")
        scores = (runs - runs.mean(axis=1, keepdims=True)) / spreads * ranks
        total = scores[:, 0].sum()
        if len(runs) > _MOST_SHUFFLED:
            z = total / math.sqrt(scores.var(axis=1).sum())
            return {FAILING: float(ndtr(-z)), PASSING: float(ndtr(z))}
        picks = np.random.default_rng(0).integers(self.rounds + 1, size=(_SHUFFLES, len(runs)))
        totals = scores[np.arange(len(runs)), picks].sum(axis=1)
        return {
            direction: float((direction * (totals - total) >= -1e-6).sum() + 1) / (_SHUFFLES + 1)
            for direction in (FAILING, PASSING)
        }


def _squares(series: Floats) -> float:
    """Taken about the first value, so that equal ones give exactly zero."""
    return float(np.var(series - series[0]) * len(series))


def _shared_seed(case: Case) -> int | None:
    """The seed of its first new run, if the old version ran with that too."""
    return case.new.seeds[0] if case.new.seeds[0] in case.old.seeds else None


def _fisher(old_hits: int, old_runs: int, new_hits: int, new_runs: int) -> float:
    """The chance that so few of the hits fall to the old version."""
    hits, runs = old_hits + new_hits, old_runs + new_runs
    ways = sum(math.comb(hits, few) * math.comb(runs - hits, old_runs - few) for few in range(old_hits + 1))
    return ways / math.comb(runs, old_runs)
