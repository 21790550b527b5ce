"""Further runs that measure effects which a search's own tests leave open.

A *sweep* runs a test again with one variable at other values, all with one seed. Where the verdict turns, the worst
and the safest of those values run once more on a fresh seed. Luck can only add turns to sweeps, and only take them
from those checks, so the effect lies between the two rates however noisy the rig is.

What runs next never depends on how many runs are left. So a longer experiment begins with a shorter one, and stored
runs are enough to go through it again.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import count, permutations

import numpy as np
from scipy.stats import binom, binomtest

from ...scenarios.geometry import distances
from ...scenarios.seeds import derive_seed
from ...scenarios.space import Space
from ...scenarios.variables import Floats, code_at, share_of
from .dataset import MARGIN, VERDICT, Dataset, severity_of, spread_out

#: Runs points with one seed. A row of margins for each, of NaN where there is no verdict.
RunPoints = Callable[[Floats, int], Floats]
#: The targets, by position, whose breach counts.
Targets = tuple[int, ...]

_MOST_DRAWS = 2000
_FIRST_FAILURES, _MOST_FAILURES = 2, 12
_FEWEST_IN_A_GROUP = 3
_MOST_VALUES_FOR_ALL, _MOST_UNORDERED_VALUES = 4, 8
_VALUES_HELD_TO_CONSTRAINTS = 1001
_NEAR = 0.1  # of a range
_GOLDEN_STEP = (math.sqrt(5) - 1) / 2
# Each check bets this share on the worse value failing alone. For an idle variable the bet is fair, so its wealth
# ever grows to the proof at most one time in that many.
_STAKE, _PROOF = 0.95, 100.0
_DIRECTION_LEVEL, _MOST_CONTRARY, _FEWEST_FOR_A_DIRECTION = 0.035, 0.25, 2
_MARGIN_WEIGHT, _MEETINGS_DOUBTED = 0.2, 4


class RunsSpentError(Exception):
    """No further run may be made."""


@dataclass(frozen=True)
class Measurement:
    """What the experiment says of one variable."""

    sweeps: int  # at tests that were drawn evenly
    turned: int
    upheld: int  # the checks that agreed, less those that went the other way
    moves_a_measure: bool
    p_value: float

    @property
    def is_proven(self) -> bool:
        return self.p_value <= 1 / _PROOF

    @property
    def interval(self) -> tuple[float, float]:
        if not self.sweeps:
            return 0.0, 1.0
        return _bounds(self.upheld, self.sweeps)[0], _bounds(self.turned, self.sweeps)[1]


@dataclass(frozen=True)
class _Start:
    """A test, run again with the seed of its sweeps."""

    point: Floats
    seed: int
    margins: Floats


class Experiment:
    """Sweeps at tests that are drawn evenly give the sizes. Others, at very different failures, find rare causes."""

    def __init__(self, space: Space, tests: Dataset, run: RunPoints, seed: int) -> None:
        self._space, self._tests, self._run, self._seed = space, tests, run, seed
        every = tuple(range(len(space.targets)))
        self._targets = list(dict.fromkeys([every, *((target,) for target in every)]))
        self._sweeps = defaultdict[int, list[tuple[Floats, Floats]]](list)  # the codes, and their margins
        self._draws = defaultdict[tuple[int, Targets], list[tuple[bool, int]]](list)  # turned, and the check
        self._wealth = defaultdict[tuple[int, Targets], float](lambda: 1.0)
        self._most_wealth = defaultdict[tuple[int, Targets], float](lambda: 1.0)
        self._moving: set[int] = set()

    def carry_out(self, columns: Sequence[int], is_open: Callable[[int], bool]) -> None:
        """Until no variable's size is open, or no run is left."""
        failing = self._tests.points[self._tests.outcomes[:, VERDICT] > 0]
        failures = list(failing[spread_out(self._space, failing, _MOST_FAILURES)])
        with suppress(RunsSpentError):
            for number, test in enumerate(self._drawn()):
                for _ in range(min(len(failures), 1 if number else _FIRST_FAILURES)):
                    self._look_for_causes(self._start(failures.pop(0), f"failure {len(failures)}"), columns)
                if wanted := self._active(test, [column for column in columns if is_open(column)]):
                    self._measure_sizes(self._start(test, f"draw {number}"), wanted)
                elif not failures and not any(map(is_open, columns)):
                    return

    def measurement(self, column: int, targets: Targets) -> Measurement:
        draws = self._draws[column, targets]
        turned, upheld = (max(sum(draw[part] for draw in draws), 0) for part in (0, 1))
        return Measurement(
            len(draws), turned, upheld, column in self._moving, 1 / self._most_wealth[column, targets]
        )

    def direction(self, column: int, targets: Targets) -> tuple[float, float] | None:
        """Two values of which the first failed alone far more often than the second, and is clearly the worse."""
        lone, worse, met = (defaultdict[tuple[float, float], int](int) for _ in range(3))
        failed_at, passed_at = (defaultdict[float, list[float]](list) for _ in range(2))
        for codes, margins in self._sweeps[column]:
            verdicts, severity = _verdicts(margins, targets), severity_of(margins[:, targets])
            levels = {self._level(column, codes[row]): row for row in np.flatnonzero(~np.isnan(verdicts))}
            for (first, a), (second, b) in permutations(levels.items(), 2):
                met[first, second] += 1
                worse[first, second] += severity[a] > severity[b]
                if verdicts[a] > verdicts[b]:
                    lone[first, second] += 1
                    failed_at[first].append(codes[a])
                    passed_at[second].append(codes[b])
        # Values that met in few sweeps are mostly the tests' own, which a search has fitted to those tests.
        if not (pairs := [pair for pair in lone if 2 * met[pair] >= len(self._sweeps[column])]):
            return None

        def lead(pair: tuple[float, float]) -> float:
            by_verdict, by_margin = (counts[pair] - counts[pair[::-1]] for counts in (lone, worse))
            return (by_verdict + _MARGIN_WEIGHT * by_margin) / (met[pair] + _MEETINGS_DOUBTED)

        best = max(pairs, key=lead)
        chance = min(binom.sf(n[best] - 1, n[best] + n[best[::-1]], 0.5) for n in (lone, worse))
        is_one_way = lone[best] >= _FEWEST_FOR_A_DIRECTION and lone[best[::-1]] <= _MOST_CONTRARY * lone[best]
        if chance > _DIRECTION_LEVEL or not is_one_way:
            return None
        worst, safest = (
            np.quantile(at, 0.5, method="lower") for at in (failed_at[best[0]], passed_at[best[1]])
        )
        return float(worst), float(safest)

    def _drawn(self) -> Iterator[Floats]:
        """Every test is as likely as any other, and those drawn so far always range from the safest to the worst."""
        order = np.argsort(self._tests.outcomes[:, MARGIN], kind="stable")
        shares = np.cumsum(self._tests.weights[order]) / self._tests.weights.sum()
        places = (np.random.default_rng(self._seed).random() + _GOLDEN_STEP * np.arange(_MOST_DRAWS)) % 1
        yield from self._tests.points[order[np.searchsorted(shares[:-1], places)]]

    def _start(self, test: Floats, name: str) -> _Start:
        seed = derive_seed(self._seed, "experiment", name)
        # A variable that a sweep wakes needs a value.
        active = [self._space.active(test[np.newaxis], column)[0] for column in range(len(test))]
        point = np.where(active, test, self._space.sample(np.random.default_rng(seed), 1)[0])
        return _Start(point, seed, self._run(test[np.newaxis], seed)[0])

    def _active(self, point: Floats, columns: Sequence[int]) -> list[int]:
        """Those that can change by themselves. Were others to follow, nobody could tell which had the effect."""
        points = self._space.repair(point[np.newaxis])
        active = [column for column in columns if self._space.active(points, column)[0]]
        return [c for c in active if not self._space.tied[c] or len(self._reachable(point, c))]

    def _reachable(self, point: Floats, column: int) -> Floats:
        """Other values that the constraints let one variable take, in order."""
        variable = self._space.variables[column]
        count = _VALUES_HELD_TO_CONSTRAINTS if variable.ordered else variable.size
        codes = np.unique(code_at(variable, np.linspace(0, 1, int(min(variable.size, count)))))
        return self._allowed(point, column, codes[codes != point[column]])

    def _allowed(self, point: Floats, column: int, codes: Floats) -> Floats:
        points = np.tile(point, (len(codes), 1))
        points[:, column] = codes
        return codes[self._space.allows(self._space.repair(points))]

    def _look_for_causes(self, start: _Start, columns: Sequence[int]) -> None:
        broken = [targets for targets in self._targets if _verdicts(start.margins, targets) == 1]
        unproven = [c for c in columns if any(self._most_wealth[c, targets] < _PROOF for targets in broken)]
        for column in self._sifted(start, self._active(start.point, unproven), exactly=False):
            self._sweep(start, column)

    def _measure_sizes(self, start: _Start, columns: Sequence[int]) -> None:
        if np.isnan(start.margins).all():
            return
        quiet = [column for column in columns if column not in self._moving]
        swept = {*self._sifted(start, quiet, exactly=True), *self._moving}
        for column in columns:
            found = (
                self._sweep(start, column) if column in swept else dict.fromkeys(self._targets, (False, 0))
            )
            for targets, draw in found.items():
                self._draws[column, targets].append(draw)

    def _sifted(self, start: _Start, columns: Sequence[int], exactly: bool) -> list[int]:
        """Without the groups that change all at once to no effect: on the verdict, or `exactly` on any margin."""
        if tied := [column for column in columns if self._space.tied[column]]:  # at once, they may not
            return tied + self._sifted(start, [column for column in columns if column not in tied], exactly)
        if len(columns) < _FEWEST_IN_A_GROUP:
            return list(columns)
        values = [self._values(start, column) for column in columns]
        points = np.tile(start.point, (max(map(len, values)) if exactly else 2, 1))
        for column, codes in zip(columns, values, strict=True):
            codes = np.resize(codes, len(points))
            points[:, column] = np.random.default_rng([start.seed, column]).permutation(codes)
        changed = (self._margins(point[np.newaxis], start.seed)[0] for point in points)
        seen = np.asarray if exactly else lambda margins: np.sign(np.maximum(margins, 0))
        if all(np.array_equal(seen(margins), seen(start.margins)) for margins in changed):
            return []
        half = len(columns) // 2
        return self._sifted(start, columns[:half], exactly) + self._sifted(start, columns[half:], exactly)

    def _is_a_list(self, column: int) -> bool:
        """Whether its values are tried one by one."""
        return not self._space.ordered[column] or self._space.variables[column].size <= _MOST_VALUES_FOR_ALL

    def _values(self, start: _Start, column: int) -> Floats:
        """A range's ends and a value between, or a list's other values; the likeliest to turn the verdict first."""
        variable, own, tests = self._space.variables[column], start.point[column], self._tests
        others = tests.points[tests.failing != (start.margins <= 0).any()]
        likely = others[np.argsort(distances(self._space, start.point[np.newaxis], others)[0]), column]
        if self._is_a_list(column):
            rest = variable.low + np.random.default_rng(start.seed).permutation(int(variable.size))
            codes = [code for code in dict.fromkeys([*likely, *rest]) if code != own]
            return self._allowed(start.point, column, np.array(codes))[:_MOST_UNORDERED_VALUES]
        low, high = variable.low, variable.high
        if self._space.tied[column]:
            reachable, likely = (
                self._reachable(start.point, column),
                self._allowed(start.point, column, likely),
            )
            low, high = min(reachable[0], own), max(reachable[-1], own)
        known = share_of(variable, np.array([low, own, high]))
        widest = int(np.diff(known).argmax())
        new = likely[np.abs(share_of(variable, likely)[:, np.newaxis] - known).min(axis=1) > _NEAR]
        between = new[0] if len(new) else float(code_at(variable, known[widest : widest + 2].mean()))
        return self._allowed(start.point, column, np.array([c for c in (low, high, between) if c != own]))

    def _sweep(self, start: _Start, column: int) -> dict[Targets, tuple[bool, int]]:
        """Whether the verdict turned, and how the first check of that went."""
        codes = np.array([start.point[column], *self._values(start, column)])
        points = np.tile(start.point, (len(codes), 1))
        points[:, column] = codes
        margins = self._margins(points[:-1], start.seed)
        if self._is_a_list(column) or not _turns(margins, self._targets[0]):
            margins = np.vstack([margins, self._margins(points[-1:], start.seed)])
        self._sweeps[column].append((codes[: len(margins)], margins))
        if (np.abs(margins - start.margins) > 0).any():
            self._moving.add(column)
        found = {}
        for targets in self._targets:
            rows = np.flatnonzero(~np.isnan(_verdicts(margins, targets)))
            if _turns(margins, targets):
                pair = rows[_extremes(codes[rows], severity_of(margins[rows][:, targets]))]
                found[targets] = True, self._check(points[pair], start.seed, column, targets)
            elif len(rows) > 1:
                found[targets] = False, 0
        return found

    def _check(self, pair: Floats, seed: int, column: int, targets: Targets) -> int:
        """1 where only the worse value fails, -1 where only the safer. A pair that holds runs on towards a proof."""
        key, results = (column, targets), list[int]()
        for number in count(1):
            worse, safer = _verdicts(self._margins(pair, derive_seed(seed, number)), targets)
            results.append(int(np.nan_to_num(worse - safer)))
            self._wealth[key] *= 1 + _STAKE * results[-1]
            self._most_wealth[key] = max(self._most_wealth[key], self._wealth[key])
            if self._most_wealth[key] >= _PROOF or results[-1] < 0 or 2 * sum(results) < number:
                break
        return results[0]

    def _margins(self, points: Floats, seed: int) -> Floats:
        return self._run(self._space.repair(points), seed)

    def _level(self, column: int, code: float) -> float:
        """A range has five: near each end, and three between."""
        variable = self._space.variables[column]
        if not variable.ordered or variable.size <= 5:
            return code
        return float(np.round(4 * share_of(variable, np.array(code))))


def _verdicts(margins: Floats, targets: Targets) -> Floats:
    """1 for a violation, 0 for a pass, NaN for neither."""
    own = margins[..., targets]
    return np.where((own <= 0).any(axis=-1), 1.0, np.where(np.isnan(own).any(axis=-1), np.nan, 0.0))


def _turns(margins: Floats, targets: Targets) -> bool:
    return {0.0, 1.0} <= set(_verdicts(margins, targets).tolist())


def _extremes(codes: Floats, severity: Floats) -> list[int]:
    """The worst row and the safest. Of equals, those far apart are the likeliest to hold on another seed."""
    worst, safest = (np.flatnonzero(severity == extreme) for extreme in (severity.max(), severity.min()))
    pairs = [[int(a), int(b)] for a in worst for b in safest]
    return max(pairs, key=lambda rows: float(np.ptp(codes[rows])))


@cache
def _bounds(hits: int, tries: int) -> tuple[float, float]:
    """Wilson's interval, whose lower end is too high after a hit or two. There the exact one serves."""
    test = binomtest(hits, tries)
    wilson = test.proportion_ci(method="wilson")
    return float((wilson if hits > 2 else test.proportion_ci()).low), float(wilson.high)
