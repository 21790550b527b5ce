"""The tests of a regression check, in two stages: the old suite again, then a search for more changes."""

import logging
import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from ....scenarios.history import History
from ....scenarios.outcome import Outcome
from ....scenarios.seeds import derive_seed
from ....scenarios.space import Space
from ....scenarios.variables import Flags, Floats, Scenario
from ....selectors.genetic.change_pursuit import ChangePursuit
from ....selectors.oracle import Oracle, TooFewResultsError
from ...engine.sources import Proposal
from .cases import FEWEST_REPEATS, Case
from .known_failures import KnownFailures
from .old_suite import in_rerun_order

log = logging.getLogger(__name__)

_REPEATS_IF_FLAKY = (10, 20)
_FALSE_BLAMES_ALLOWED = 0.02  # expected, in the whole check
_SURE = 0.9


class Stages:
    """A session's source. A verdict that changed is repeated before anything else runs."""

    def __init__(
        self, space: Space, old: Sequence[Outcome], seeds: Sequence[int], new_tests: float, seed: int
    ) -> None:
        self.space = space
        self.cases = {case.point.tobytes(): case for case in in_rerun_order(old, seeds, space)}
        self._seed, self._new_tests_left = seed, new_tests
        self._to_rerun = deque(self.cases.values())
        self._to_repeat: deque[Case] = deque()
        self._changed: list[Case] = []
        self._repeats = FEWEST_REPEATS
        self._asked = self._reruns_in_flight = 0
        self._rerun_outcomes: list[Outcome] = []
        self._search: ChangePursuit | None = None
        self._known = KnownFailures(space)

        #: Whether any old test gave other numbers than before, whatever its verdict.
        self.measures_changed = False
        self.oracle: Oracle | None = None
        self.no_search_because: str | None = None
        if new_tests:
            try:
                self.oracle = Oracle(History(space, old), derive_seed(seed, "oracle"))
            except TooFewResultsError as error:
                self.no_search_because, self._new_tests_left = str(error), 0
                log.warning("%s The old suite runs again, but no new tests are searched for.", error)

    @property
    def exhausted(self) -> bool:
        return self._search is not None and self._search.untried.exhausted

    def mark_tried(self, scenario: Scenario) -> None:
        point = self.space.point(scenario)
        self.cases.setdefault(point.tobytes(), Case(scenario, point, observed=False))

    def ask(self, wanted: int) -> list[Proposal]:
        proposals: list[Proposal] = []
        while len(proposals) < wanted and (case := self._next_case()):
            self._asked += 1
            self._reruns_in_flight += case.observed
            if case.runs:  # with a new seed, or a seeded backend would only repeat its luck
                proposals.append(Proposal(case.scenario, "verification"))
            else:
                proposals.append(Proposal(case.scenario, "test", case.seed))
                case.test = self._asked
        return proposals

    def tell(self, outcome: Outcome) -> None:
        case = self.cases[self.space.point(outcome.scenario).tobytes()]
        self._reruns_in_flight -= case.observed
        if outcome.error is not None:
            case.errors += 1
            if case.observed and not case.runs and case.errors == 1:  # the rig may only have been down
                self._to_rerun.append(case)
        else:
            case.runs.append(frozenset(self.space.broken(outcome.measures)))
            if len(case.runs) == 1:
                self._hear_first_run(case, outcome)
            elif case.flaky:
                self._repeats = max(self._repeats, self._repeats_needed())
        # The old suite comes before long series of repeats.
        if case.wants_repeat(FEWEST_REPEATS if self._to_rerun else self._repeats):
            self._to_repeat.append(case)

    def _hear_first_run(self, case: Case, outcome: Outcome) -> None:
        if self._search is None:
            self._rerun_outcomes.append(outcome)
            self.measures_changed |= any(
                outcome.measures.get(name, old) != old for name, old in case.old_measures.items()
            )
        else:
            self._search.tell(outcome)
        if case.change:
            self._changed.append(case)

    def _next_case(self) -> Case | None:
        if self._to_repeat:
            return self._to_repeat.popleft()
        if self._to_rerun:
            return self._to_rerun.popleft()
        if self._reruns_in_flight:
            return None
        if self._search is None:
            self._to_repeat.extend(case for case in self._changed if case.wants_repeat(self._repeats))
            if self._to_repeat:
                return self._to_repeat.popleft()
        return self._new_case() if self._new_tests_left else None

    def _new_case(self) -> Case | None:
        if self._search is None:
            self._search = ChangePursuit(self.space, derive_seed(self._seed, "generator"), self._old_verdict)
            for outcome in self._rerun_outcomes:
                self._search.tell(outcome)
        for requirement in self._known.due():
            self._reconsider(requirement)
        for scenario in self._search.ask(1):
            self._new_tests_left -= 1
            self.mark_tried(scenario)
            return self.cases[self.space.point(scenario).tobytes()]
        return None

    def conclude(self) -> None:
        """Judge the last new failures too, now that all results are in."""
        for requirement in self._known.due(at_the_end=True):
            self._reconsider(requirement)

    def _reconsider(self, requirement: str) -> None:
        assert self._search is not None
        fresh = self._known.reconsider(requirement, [case for case in self.cases.values() if case.runs])
        self._search.keep_only(self.space.target.index(requirement), np.array([case.point for case in fresh]))

    def _repeats_needed(self) -> int:
        """So many that a scenario as flaky as those already caught would hardly agree with itself throughout."""
        caught = [case for case in self._changed if len(set(case.runs)) > 1]
        agreeing = sum(len(case.runs) - 2 for case in caught)
        chance = (agreeing + 1) / (agreeing + len(caught) + 2)
        needed = math.log(_FALSE_BLAMES_ALLOWED / max(len(self._changed), 1)) / math.log(chance)
        return int(np.clip(math.ceil(needed), *_REPEATS_IF_FLAKY))

    def _old_verdict(self, point: Floats) -> Flags | None:
        case = self.cases[point.tobytes()]
        if not case.observed:
            case.before = self._oracles_verdict(point)
            if case.change == "newly_failing":
                case.known_failure = self._known.holds(case)
        if (
            case.before is None
            or case.known_failure
            or (case.observed and case.change and not case.confirmed)
        ):
            return None
        return np.array([name in case.before for name in self.space.target])

    def _oracles_verdict(self, point: Floats) -> frozenset[str] | None:
        assert self.oracle is not None
        chances = self.oracle.separate_probabilities(point[np.newaxis])[0]
        if 1 - _SURE < chances.max() < _SURE:
            return None
        return frozenset(
            name for name, chance in zip(self.space.target, chances, strict=True) if chance > 0.5
        )
