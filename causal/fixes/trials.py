"""Runs that check a claim about one scenario, repeated as often as the rig's flakiness calls for."""

import math
from collections.abc import Callable, Iterable, Sequence

from ...scenarios.outcome import Outcome
from ...scenarios.repeats import Tally, streak_needed
from ...scenarios.space import Space
from ...scenarios.variables import Floats, Scenario

#: Runs a scenario. Repeat 0 has the explained test's own seed, and each later repeat a seed of its own.
Verify = Callable[[Scenario, int], Outcome]

_AMPLE_RUNS = 60
_FEWEST_REPEATS, _FEWEST_IF_FLAKY = 2, 3
_STEADY_REPEATS, _FLAKY_REPEATS, _MOST_REPEATS = 5, 8, 20
_ORIGINAL_RUNS, _FLAKY_ORIGINAL_RUNS = 6, 12
_CHANCE_OF_A_LUCKY_FIX = 0.005
_SHARE_OF_THE_FAILURE_RATE = 0.5


class BudgetSpentError(Exception):
    """No run is left for this part of the work."""


class Trials:
    def __init__(
        self,
        space: Space,
        verify: Verify,
        runs_left: Callable[[], int],
        repeats: int | None,
        earlier: Iterable[Outcome] = (),
    ) -> None:
        """`earlier` are the runs of earlier checks, each scenario's in the order of its repeats."""
        self.space, self._verify, self._runs_left, self._repeats = space, verify, runs_left, repeats
        self.tallies: dict[bytes, Tally] = {}
        #: Runs that are kept back for later work.
        self.reserve = 0
        self._planned = 0
        self._original: Tally | None = None
        self._seeded = False  # whether the test's own seed always brings its failure back
        for outcome in earlier:
            self._add(space.point(outcome.scenario), outcome)
        self._earlier_streak = max((t.passes for t in self.tallies.values() if not t.failures), default=0)

    @property
    def ample(self) -> bool:
        """Whether there are runs enough to try things that the model does not expect to work."""
        return self._planned >= _AMPLE_RUNS

    @property
    def flaky(self) -> bool:
        return any(tally.flaky for tally in self.tallies.values())

    @property
    def repeats(self) -> int:
        """How many passes in a row make a fix: so many that the unchanged test would hardly ever give them."""
        if self._repeats is not None:
            return max(self._repeats, _FEWEST_REPEATS * self._is_noisy)
        original = self._original
        passing = (original.passes + 0.5) / (original.runs + 1) if original else 0.5
        needed = streak_needed(passing, _CHANCE_OF_A_LUCKY_FIX)
        thorough = min(max(needed, _FLAKY_REPEATS if self.flaky else _STEADY_REPEATS), _MOST_REPEATS)
        if self.ample or self._earlier_streak >= thorough:  # a small budget does not lower the bar again
            return thorough
        return max(min(needed, self._planned // 4), _FEWEST_IF_FLAKY) if self.flaky else _FEWEST_REPEATS

    @property
    def _is_noisy(self) -> bool:
        """Unless reruns of the unchanged test have all measured the same."""
        outcomes = self._original.outcomes if self._original else []
        measured = [repr(outcome.measures) for outcome in outcomes if outcome.error is None]
        return len(measured) < _FEWEST_REPEATS or len(set(measured)) > 1

    def runs_left(self) -> int:
        return self._runs_left()

    def tally(self, point: Floats) -> Tally:
        return self.tallies.get(point.tobytes()) or Tally(point)

    def margins(self, point: Floats) -> dict[str, float]:
        """For each targeted requirement, the least of the scenario's runs."""
        measured = [outcome.measures for outcome in self.tally(point).outcomes if outcome.error is None]
        return {
            r.name: min(margins)
            for r in self.space.targets
            if (margins := [float(r.margin(each[r.measure])) for each in measured if r.measure in each])
        }

    def reproduce(self, point: Floats, rerun: bool = True) -> None:
        """Rerun the unchanged test, to learn whether and how reliably it fails."""
        self._planned, self._original = self._runs_left(), self.tallies.get(point.tobytes())
        if not rerun:
            return
        self._original = tally = self._run(point)
        self._planned = self._runs_left() + 1  # on the wall clock, one run tells what the others will cost
        usual, most = (_ORIGINAL_RUNS, _FLAKY_ORIGINAL_RUNS) if self.ample else (2, 4)
        usual = min(usual, self._planned // 4, max(self._repeats or usual, _FEWEST_REPEATS))
        while not tally.keeps_erring and tally.runs < (
            most if tally.passes and (self.ample or not tally.failures) else usual
        ):
            self._run(point)
        self._seeded = tally.own_seed_ran and bool(tally.broken[0])
        if self._seeded and self.ample and tally.passes:
            again = (self._call(point, 0) for _ in range(_FLAKY_REPEATS))
            self._seeded = all(self.space.status(outcome) != "pass" for outcome in again)

    def passes(self, point: Floats, times: int | None = None) -> bool:
        """Whether it passes with the test's own seed and with further ones. The first failure settles it."""
        if self.space.breach(point):
            return False
        tally = self.tally(point)
        while not tally.failures and not tally.keeps_erring and tally.runs < (times or self.repeats):
            tally = self._run(point)
        return not tally.failures and not tally.keeps_erring and tally.own_seed_ran

    def fails(self, point: Floats, requirements: Sequence[str], times: int | None = None) -> bool:
        """Whether it breaks one of these requirements, about as reliably as the unchanged test."""
        if self.space.breach(point):
            return False
        original, times = self._original, times or self.repeats
        rate = original.failures / original.runs if original and original.runs else 1.0
        needed = max(
            math.ceil(times * (1.0 if rate == 1 and not self.flaky else _SHARE_OF_THE_FAILURE_RATE * rate)), 1
        )
        tally = self.tally(point)
        while not tally.keeps_erring:
            hits = [bool(set(broken) & set(requirements)) for broken in tally.broken[:times]]
            if (self._seeded and hits[:1] == [False]) or sum(hits) + times - len(hits) < needed:
                return False
            if len(hits) == times:
                return True
            tally = self._run(point)
        return False

    def _call(self, point: Floats, repeat: int) -> Outcome:
        if self._runs_left() <= self.reserve:
            raise BudgetSpentError
        return self._verify(self.space.scenario(point), repeat)

    def _run(self, point: Floats) -> Tally:
        return self._add(point, self._call(point, len(self.tally(point).outcomes)))

    def _add(self, point: Floats, outcome: Outcome) -> Tally:
        tally = self.tallies.setdefault(point.tobytes(), Tally(point))
        tally.add(outcome, self.space)
        return tally
