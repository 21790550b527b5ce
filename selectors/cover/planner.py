"""Plans few tests that have all wanted combinations: builds an array, and then takes rows out of it."""

import heapq

import numpy as np

from ...scenarios.bins import Integers
from ...scenarios.variables import Flags, Floats
from .algebra import linear_array
from .rows import Drafter, Drafts

# Work is counted in keys that are looked at, not in time, so that a resumed session plans the same tests.
_WORK_TO_BUILD, _WORK_TO_SHRINK, _WORK_OF_A_STEP = 6e7, 1.2e8, 15_000
_MOST_ROWS = 5000  # of one plan; what they lack goes into the next
_MOST_KEYS_HELD = 2**24
_CHANGES_COMPARED, _ROWS_COMPARED = 48, 32
_LEAST_TABU_STEPS, _MOST_TABU_STEPS = 1, 3
_MOST_FAILED_ROWS = 20


class Planner:
    """`wanted` has a flag for each key. `effort` multiplies the work that is spent on a smaller array."""

    def __init__(self, drafter: Drafter, wanted: Flags, effort: float) -> None:
        self._drafter, self._rng, self._combinations = drafter, drafter.rng, drafter.combinations
        self._wanted = np.r_[wanted, False]  # the last is the key that stands for none
        self._sets = len(self._combinations.sets)
        self._most_rows = max(min(_MOST_ROWS, _MOST_KEYS_HELD // self._sets), 1)
        self._fewest_rows = int(
            np.add.reduceat(wanted.astype(np.int64), self._combinations.starts[:-1]).max()
        )
        self._work_to_build, self._work_left = effort * _WORK_TO_BUILD, effort * _WORK_TO_SHRINK

    def plan(self) -> Floats:
        """The points with the most new combinations come first, for a budget that ends early."""
        arrays = [self._ordered(self._completed(start)) for start in self._starts()]
        drafts = min(arrays, key=lambda own: (-self._shown(own).sum(), len(own.codes)))
        if self._fewest_rows < len(drafts.codes) < self._most_rows:
            drafts = self._ordered(self._shrunk(drafts))
        return self._drafter.points(drafts)

    def _shown(self, drafts: Drafts) -> Flags:
        return np.asarray(self._wanted & (self._tally(self._drafter.keys(drafts)) > 0))

    def _tally(self, keys: Integers) -> Integers:
        return np.bincount(keys.ravel(), minlength=len(self._wanted))

    def _starts(self) -> list[Drafts]:
        """Nothing, and a linear array where that might be smaller."""
        drafter, bins, strength = self._drafter, self._drafter.allowed.bins, self._combinations.sets.shape[1]
        starts, counts = [drafter.random(0)], np.sort(bins.counts[bins.varying])
        if len(counts) <= strength or drafter.allowed.space.pool is not None:
            return starts
        # A few variables may have more bins than the array has values. Completing it makes up for that.
        for values in dict.fromkeys([int(counts[-1]), int(counts[-strength - 1])]):
            if values**strength <= min(1.5 * self._fewest_rows, self._most_rows):
                array = linear_array(len(counts), values, strength, self._rng)[: self._most_rows]
                chosen = np.zeros((len(array), len(bins.counts) - 1), dtype=np.int64)
                chosen[:, bins.varying] = array
                spare = self._rng.integers(bins.counts[:-1], size=chosen.shape)
                starts.append(
                    self._runnable(drafter.in_bins(np.where(chosen < bins.counts[:-1], chosen, spare)))
                )
        return starts

    def _runnable(self, drafts: Drafts) -> Drafts:
        if (space := self._drafter.allowed.space).constraints:
            drafts = self._drafter.of(space.allowed_near(self._drafter.points(drafts)))
        return drafts.take(self._drafter.can_run(drafts))

    def _completed(self, drafts: Drafts) -> Drafts:
        """One row after another, each changed for as long as that adds lacking combinations."""
        lacking, rows, failures = self._wanted & ~self._shown(drafts), [drafts], 0
        room, keys = self._most_rows - len(drafts.codes), np.flatnonzero(lacking)
        changes = int(np.clip(2**19 // self._sets, 2, _CHANGES_COMPARED))
        step = _WORK_OF_A_STEP + changes * self._sets
        rounds = max(int(self._work_to_build / (min(2 * self._fewest_rows, self._most_rows) * step)), 1)
        while len(rows) <= room and failures < _MOST_FAILED_ROWS:
            # Going through all keys for each row would be quadratic in a long list.
            if lacking[keys[:: len(keys) // 256 + 1]].sum() <= min(len(keys), 128) / 2:
                keys = keys[lacking[keys]]
            if not len(keys):
                break
            if (row := self._best_row(lacking, keys, changes, rounds)) is None:
                failures += 1
            else:
                lacking[self._drafter.keys(row)], failures = False, 0
                rows.append(row)
        return Drafts(*map(np.concatenate, zip(*rows, strict=True)))

    def _best_row(self, lacking: Flags, keys: Integers, changes: int, rounds: int) -> Drafts | None:
        drafter, row, most, idle = self._drafter, None, 0, 0
        for _ in range(rounds):
            drafts = drafter.random(changes) if row is None else row.take([0] * changes)
            drafts = drafter.having(drafts, keys[self._rng.integers(len(keys), size=changes)])
            gains = lacking[drafter.keys(drafts)].sum(axis=1)
            if (best := drafter.best(drafts, np.where(gains >= max(most, 1), gains, -np.inf))) is None:
                idle += 1
            else:
                row, most, idle = drafts.take([best]), gains[best], 0 if gains[best] > most else idle + 1
            if idle == 2 or most == self._sets:
                break
        return row

    def _ordered(self, drafts: Drafts) -> Drafts:
        """Greedily, without the rows that add nothing. A row's gain only falls, so few need counting again."""
        keys, lacking, order = self._drafter.keys(drafts), self._wanted.copy(), []
        waiting = [(-self._sets, row) for row in range(len(keys))]
        while waiting:
            _, row = heapq.heappop(waiting)
            if (gain := int(lacking[keys[row]].sum())) and waiting and gain < -waiting[0][0]:
                heapq.heappush(waiting, (-gain, row))
            elif gain:
                order.append(row)
                lacking[keys[row]] = False
        return drafts.take(order)

    def _shrunk(self, drafts: Drafts) -> Drafts:
        """Drops the row that is least needed, and moves what then lacks into the others, again and again."""
        # A combination that stays lacking grows heavier, until it is worth breaking others for.
        weights = self._shown(drafts).astype(float)
        while len(drafts.codes) > self._fewest_rows and self._work_left > 0:
            keys = self._drafter.keys(drafts)
            self._work_left -= 3 * keys.size + len(weights)
            needed = ((self._tally(keys) == 1) & (weights > 0))[keys].sum(axis=1)
            kept = np.arange(len(keys)) != needed.argmin()
            if not self._mend(fewer := drafts.take(kept), keys[kept], weights):
                break
            drafts = fewer
        return drafts

    def _mend(self, drafts: Drafts, keys: Integers, weights: Floats) -> bool:
        """A tabu search, in place. Each step gives a lacking combination to the row where that costs least."""
        drafter, rng, tally = self._drafter, self._rng, self._tally(keys)
        lacking, step = np.flatnonzero((tally == 0) & (weights > 0)), 0
        rests_until, copies = np.zeros(len(keys)), 3 if drafter.allowed.groups else 1
        while len(lacking):
            if self._work_left <= 0:
                return False
            key, step = lacking[[rng.integers(len(lacking))]], step + 1
            (columns,), (bins,) = self._combinations.split(key)
            distances = (drafts.bins[:, columns] != bins).sum(axis=1) + 9 * (rests_until > step)
            rows = np.flatnonzero(distances <= max(distances.min(), 1))
            rows = (rows if len(rows) <= _ROWS_COMPARED else rng.choice(rows, _ROWS_COMPARED)).repeat(copies)
            changed = drafter.having(drafts.take(rows), key.repeat(len(rows)))
            old, new = keys[rows], drafter.keys(changed)
            self._work_left -= _WORK_OF_A_STEP * copies + 2 * new.size + len(keys)
            gains = (weights[new] * (tally[new] == 0) - weights[old] * (tally[old] == 1)) * (new != old)
            scores = np.where((new == key).any(axis=1), gains.sum(axis=1) + rng.random(len(rows)), -np.inf)
            if (best := drafter.best(changed, scores)) is not None:
                row, lost, won = rows[best], old[best], new[best]
                drafts.codes[row], drafts.bins[row], keys[row] = changed.codes[best], changed.bins[best], won
                tally[lost] -= 1
                tally[won] += 1
                rests_until[row] = step + 1 + rng.integers(_LEAST_TABU_STEPS, _MOST_TABU_STEPS)
                lacking = np.concatenate([lacking, lost[(weights[lost] > 0) & (lost != won)]])
                lacking = lacking[tally[lacking] == 0]
            weights[lacking] += 1
        return True
