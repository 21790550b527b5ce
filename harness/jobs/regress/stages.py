"""The runs of a regression check: the old suite again, a search for more changes, and then the old backend."""

import logging
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ....scenarios.history import History
from ....scenarios.outcome import Outcome
from ....scenarios.seeds import derive_seed, repeat_seed
from ....scenarios.space import Space
from ....scenarios.variables import Flags, Floats, Scenario
from ....selectors.genetic.change_pursuit import ChangePursuit
from ....selectors.oracle import Oracle, TooFewResultsError
from ...engine.sources import Proposal
from ...store.log import Ask
from .evidence import FAILING, FEWEST_RUNS, MOST_RUNS, PASSING, RISK_OF_A_DRIFT, Case, Runs, Weighing, gated
from .regions import OldRegions

log = logging.getLogger(__name__)

_SURE = 0.9
_SHORT_SERIES = 12  # runs
_MOST_LONG_SERIES = 20  # once the gate has failed anyway
# A small suite whose margins may have drifted runs again as a whole.
_WORTH_DOUBLING_P = {1: 0.3, 2: 0.2, 4: 0.1, 8: 0.05}  # by the rounds so far
_MOST_RUNS_IN_ROUNDS = 400
_MOST_VAIN_RETRIES = 3  # in a row
_FEWEST_BETWEEN_MAPS = 8
_LARGEST_RESERVE = 0.25


class SessionView(NamedTuple):
    """What a source needs to know of its session, beyond the outcomes."""

    stored: Sequence[Ask]  # before a stop
    is_invalid: Callable[[int], bool]  # by position
    spent: Callable[[], float]  # the share of a budget in time
    max_errors: int = 0


class _Repeater(ABC):
    """A source that runs cases on one version, each until it has so many verdicts."""

    def __init__(self, space: Space, cases: Iterable[Case], session: SessionView) -> None:
        self.space, self.gated, self._session = space, gated(space), session
        self.cases = {case.point.tobytes(): case for case in cases}
        self._wanted: dict[Case, int] = {}
        self._waiting: deque[Case] = deque()
        self._running: dict[Case, tuple[int, int]] = {}  # position and seed
        self._next_repeat: Counter[Case] = Counter()
        self._asked = self._recalled = 0

    @abstractmethod
    def side(self, case: Case) -> Runs: ...

    @abstractmethod
    def _plan(self) -> None:
        """Nothing is waiting: ask for more, if there is any."""

    @abstractmethod
    def _proposal(self, case: Case) -> Proposal: ...

    @property
    def exhausted(self) -> bool:
        return False

    def weigh(self, is_last: bool = False, stored_only: bool = False) -> Weighing:
        return Weighing(list(self.cases.values()), len(self.gated.targets), is_last, stored_only)

    def ask(self, wanted: int) -> list[Proposal]:
        proposals: list[Proposal] = []
        while len(proposals) < wanted:
            if not self._waiting:
                self._plan()
            if not self._waiting:
                break
            if self._lacks_runs(case := self._waiting.popleft()) and case not in self._running:
                self._asked += 1
                proposals.append(proposal := self._proposal(case))
                self._running[case] = self._asked, proposal.seed or 0
        return proposals

    def mark_tried(self, scenario: Scenario) -> None:
        """A session that another version of Hairpin began may have chosen otherwise. Its runs count all the same."""
        ask, point = self._session.stored[self._recalled], self.space.point(scenario)
        self._recalled += 1
        case = self.cases.setdefault(point.tobytes(), Case(scenario, point, is_searched=True, seed=ask.seed))
        if self._running.get(case) != (ask.position, ask.seed):
            for other in [c for c, (position, _) in self._running.items() if position >= ask.position]:
                del self._running[other]
                self._waiting.appendleft(other)
            self._running[case], self._asked = (ask.position, ask.seed), ask.position
            case.seed = ask.seed if case.seed is None else case.seed

    def tell(self, outcome: Outcome) -> None:
        case = self.cases[self.space.point(outcome.scenario).tobytes()]
        position, seed = self._running.pop(case, (0, None))
        before = self.side(case).runs
        self.side(case).enter(outcome, seed, self.gated)
        self._heard(case, outcome, position, is_first=not before)
        if self._lacks_runs(case) and self.side(case).runs:
            self._waiting.appendleft(case)

    @abstractmethod
    def _heard(self, case: Case, outcome: Outcome, position: int, is_first: bool) -> None: ...

    def _want(self, case: Case, runs: int) -> bool:
        """Whether that means any more."""
        self._wanted[case] = max(runs, self._wanted.get(case, 0))
        if lacks := self._lacks_runs(case):
            self._waiting.append(case)
        return lacks

    def _lacks_runs(self, case: Case) -> bool:
        runs = self.side(case)
        return runs.runs + len(runs.echoes) < self._wanted.get(case, 0) and not runs.keeps_erring

    def _lengthen(self, weighing: Weighing, most_runs: int) -> bool:
        """Doubles the series of the flips that are still open, the new failures first."""
        for direction in (FAILING, PASSING):
            longest = most_runs if direction == FAILING or not weighing.is_proven else 2 * FEWEST_RUNS
            flips = [f for f in weighing.flips if f.direction == direction]
            if direction == FAILING and weighing.is_worse:
                longer = set(sorted(flips, key=lambda flip: (flip.exceptions, -flip.gap))[:_MOST_LONG_SERIES])
                flips = [f for f in flips if f in longer or self.side(f.case).runs < 2 * FEWEST_RUNS]
            cases = dict.fromkeys(f.case for f in flips if weighing.is_open(f, self.side, longest))
            if sum(self._want(case, self._doubled(case, longest)) for case in cases):
                return True
        return False

    def _doubled(self, case: Case, most_runs: int) -> int:
        runs = self.side(case)
        return min(max(2 * runs.runs, FEWEST_RUNS), most_runs) + len(runs.echoes)

    def _fresh_seed(self, case: Case) -> int:
        """Both versions take their seeds from one series, so that their runs come in pairs."""
        while True:
            seed = repeat_seed(case.seed or 0, self._next_repeat[case])
            self._next_repeat[case] += 1
            if seed not in self.side(case).seeds:
                return seed


class NewVersion(_Repeater):
    """A verdict that changed is repeated at once. Longer series wait for the end of the old suite."""

    def __init__(
        self,
        space: Space,
        suite: Sequence[Case],
        session: SessionView,
        new_tests: float,
        seed: int,
        has_old_backend: bool,
    ) -> None:
        super().__init__(space, suite, session)
        self._seed, self._new_tests_left, self._has_old_backend = seed, new_tests, has_old_backend
        self._longest_series = _SHORT_SERIES if has_old_backend else MOST_RUNS
        self._own_seed_again: set[Case] = set()
        self._to_retry: deque[Case] = deque()
        self._errors_in_a_row = self._vain_retries = 0
        self._reruns: list[Outcome] = []
        self._search: ChangePursuit | None = None
        self._changed: dict[int, list[Case]] | None = None  # by requirement, once the old suite is settled
        self._shrunk: set[int] = set()  # the requirements whose margins have
        self._maps: dict[int, OldRegions] = {}
        self._mapped, self._unmapped = Counter[int](), Counter[int]()  # failures without an old run
        self._is_noisy = False
        self._old_signatures = self.old_signatures()
        for case in suite:
            self._want(case, 1)

        self.oracle: Oracle | None = None
        self.no_search_because: str | None = None
        if new_tests:
            old = History(space, (case.old.outcomes[0] for case in suite if case.stored))
            try:
                self.oracle = Oracle(old, derive_seed(seed, "oracle"))
            except TooFewResultsError as error:
                if not has_old_backend:
                    self.no_search_because = f"{error} Or name it with --old-backend."
                    self._new_tests_left = 0
                    log.warning("No new tests are searched for. %s", self.no_search_because)

    @property
    def exhausted(self) -> bool:
        return self._search is not None and self._search.untried.exhausted

    def side(self, case: Case) -> Runs:
        return case.new

    def mark_tried(self, scenario: Scenario) -> None:
        cases = len(self.cases)
        super().mark_tried(scenario)
        self._new_tests_left -= len(self.cases) - cases

    def old_signatures(self) -> set[str | None]:
        return set().union(*(case.old.signatures for case in self.cases.values()))

    def conclude(self) -> None:
        """Places the last failures too, now that all results are in."""
        for column in list(+self._unmapped):
            self._map(column)

    def _proposal(self, case: Case) -> Proposal:
        if case.seed is None:
            case.seed = derive_seed(self._seed, "regress", self._asked)
        if not case.new.runs:
            return Proposal(case.scenario, "test", case.seed)
        if case in self._own_seed_again and case.new.seeds.count(case.seed) + len(case.new.echoes) == 1:
            return Proposal(case.scenario, "verification", case.seed)
        return Proposal(case.scenario, "verification", self._fresh_seed(case))

    def _heard(self, case: Case, outcome: Outcome, position: int, is_first: bool) -> None:
        if outcome.error is not None:
            self._heard_error(case, position)
            return
        self._errors_in_a_row = self._vain_retries = 0
        if is_first:
            case.test, case.made_up = position, case.test or None
        self._is_noisy |= len({*map(tuple, case.new.broken)}) > 1
        if case.flips or case.fails_in_a_new_way(self._old_signatures):
            self._wanted[case] = max(self._wanted.get(case, 0), FEWEST_RUNS)
        if is_first:
            self._unmapped.update(case.unmatched)
        if case.unmatched:
            self._place(case, [column for column in case.unmatched if column in self._maps])
        if is_first and self._search:
            self._search.tell(outcome)
        elif is_first:
            self._reruns.append(outcome)

    def _heard_error(self, case: Case, position: int) -> None:
        is_invalid = self._session.is_invalid(position)
        self._errors_in_a_row += not is_invalid
        # At the limit the session stops, and a resumed one counts anew.
        if self._errors_in_a_row == self._session.max_errors:
            self._errors_in_a_row = 0
        if not case.test:
            case.test, case.is_invalid = position, is_invalid
            if case.stored and not is_invalid:
                self._to_retry.append(case)
        elif not case.new.runs:
            case.vain_retry = position
            self._vain_retries += 1

    def _retry(self) -> bool:
        """The rig may only have been down. Tests that always crash must not stop the session at their second try."""
        is_near_limit = 0 < self._errors_in_a_row == self._session.max_errors - 1
        if is_near_limit or self._vain_retries >= _MOST_VAIN_RETRIES:
            self._to_retry.clear()
        if self._to_retry:
            self._waiting.append(self._to_retry.popleft())
        return bool(self._waiting)

    def _plan(self) -> None:
        if self._changed is None:
            if self._running or self._retry() or self._settle(weighing := self.weigh()):
                return
            self._changed, columns = {}, range(len(self.gated.targets))
            self._shrunk = {
                column for column in columns if weighing.drift(column)[FAILING] <= RISK_OF_A_DRIFT
            }
            for flip in weighing.flips:
                if flip.is_observed and flip.direction == FAILING:
                    self._changed.setdefault(flip.column, []).append(flip.case)
        if self._new_tests_left > 0 and self._has_time_to_search() and self._add_new_test():
            return
        if not self._running:
            self.conclude()

    def _settle(self, weighing: Weighing) -> bool:
        """Asks for what the old suite's flips need next. False once that is nothing."""
        doubted = [f.case for f in weighing.flips if f.direction == FAILING and not f.is_observed]
        if weighing.flips:
            if sum(self._want(case, 2) for case in weighing.witnesses):
                return True
            again = [f.case for f in weighing.flips if weighing.seeds_decide and not f.is_observed]
            if again := [case for case in dict.fromkeys(again) if case not in self._own_seed_again]:
                self._own_seed_again.update(again)
                if sum(self._want(case, case.new.runs + 1) for case in again):
                    return True
        if self._lengthen(weighing, self._longest_series):
            return True
        rounds = 2 * weighing.rounds
        return (
            bool(doubted)
            and not weighing.is_worse
            and RISK_OF_A_DRIFT
            < weighing.drift_p[FAILING]
            < _WORTH_DOUBLING_P.get(1 << weighing.rounds.bit_length() - 1, 0)
            and rounds * len(weighing.reruns) <= _MOST_RUNS_IN_ROUNDS
            and sum(self._want(case, rounds) for case in weighing.reruns) > 0
        )

    def _has_time_to_search(self) -> bool:
        """On a noisy rig the last new failure needs time for its repeats, or the gate could not pass."""
        if not self._is_noisy or self._recalled < len(self._session.stored):
            return True
        spent = self._session.spent()
        return 1 - spent > min(_SHORT_SERIES * spent / self._asked, _LARGEST_RESERVE)

    def _add_new_test(self) -> bool:
        if self._search is None:
            self._search = ChangePursuit(self.space, derive_seed(self._seed, "generator"), self._old_verdict)
            for outcome in self._reruns:
                self._search.tell(outcome)
        for column, count in list(self._unmapped.items()):
            if count >= max(self._mapped[column] // 2, _FEWEST_BETWEEN_MAPS if column in self._maps else 1):
                self._map(column)
        while not self._waiting and (found := self._search.ask(1)):
            point = self.space.point(found[0])
            if point.tobytes() not in self.cases:  # which an old test without a new verdict is
                self._new_tests_left -= 1
                case = Case(found[0], point, is_searched=True, expected=self._oracles_verdict(point))
                self.cases[point.tobytes()] = case
                self._want(case, 1)
        return bool(self._waiting)

    def map_of(self, column: int, changed: Iterable[Case]) -> OldRegions:
        ran = [case for case in self.cases.values() if case.new.runs]
        return OldRegions(self.gated, column, ran, set(changed), column in self._shrunk)

    def _map(self, column: int) -> None:
        """Looks anew at the failures that no old run matches, and has the search breed only from the unexplained."""
        self._maps[column] = self.map_of(column, changed := (self._changed or {}).get(column, []))
        self._mapped[column] += self._unmapped.pop(column)
        unmatched = [case for case in self.cases.values() if column in case.unmatched]
        for case in unmatched:
            self._place(case, [column])
            if self._lacks_runs(case):
                self._waiting.append(case)
        if self._search and (name := self.gated.targets[column].name) in self.space.target:
            fresh = [*changed, *(case for case in unmatched if column not in case.known)]
            self._search.keep_only(self.space.target.index(name), np.array([case.point for case in fresh]))

    def _place(self, case: Case, columns: Sequence[int]) -> None:
        """A failure outside the old regions is repeated: it may be a fluke from their rim."""
        case.known.update([c for c in columns if c not in case.known and self._maps[c].holds(case)])
        if set(columns) - case.known:
            can_be_fluke = self._is_noisy and any(not self._maps[c].is_empty for c in columns)
            most_runs = _SHORT_SERIES if can_be_fluke else FEWEST_RUNS
            self._wanted[case] = max(self._wanted.get(case, 0), min(case.new.runs + 1, most_runs))

    def _old_verdict(self, point: Floats) -> Flags | None:
        case = self.cases[point.tobytes()]
        if case.stored:
            if (
                case.flips
                and not any(case in cases for cases in (self._changed or {}).values())
                and case.breaks
            ):
                return None
            return np.array([name in case.old.broken[0] for name in self.space.target])
        if case.expected is None or case.known:
            return None
        return np.array([name in case.expected for name in self.space.target])

    def _oracles_verdict(self, point: Floats) -> frozenset[str] | None:
        if self.oracle is None:
            return frozenset()
        chances = self.oracle.separate_probabilities(point[np.newaxis])[0]
        if 1 - _SURE < chances.max() < _SURE:
            return None
        return frozenset(
            name for name, chance in zip(self.space.target, chances, strict=True) if chance > 0.5
        )


class OldVersion(_Repeater):
    """Runs on the old backend what the new version left in doubt: the failures outside the old regions first."""

    def __init__(self, space: Space, cases: Sequence[Case], session: SessionView) -> None:
        super().__init__(space, cases, session)
        unmatched = [case for case in cases if case.unmatched]
        mended = [
            case for case in cases if case.expected and case.new.runs and not (case.stored or case.breaks)
        ]
        for case in (*sorted(unmatched, key=lambda case: case.known >= set(case.unmatched)), *mended):
            self._want(case, case.old.runs + 1)
        if (weighing := self.weigh()).is_noisy:  # the stored run may have been luck, however clear the flip
            for flip in weighing.flips:
                if flip.direction == FAILING and (flip.is_observed or weighing.is_worse):
                    self._want(flip.case, FEWEST_RUNS)

    def side(self, case: Case) -> Runs:
        return case.old

    def _proposal(self, case: Case) -> Proposal:
        return Proposal(case.scenario, "verification", self._fresh_seed(case))

    def _heard(self, case: Case, outcome: Outcome, position: int, is_first: bool) -> None:
        """Nothing follows from a single run."""

    def _plan(self) -> None:
        if not self._running:
            self._lengthen(self.weigh(), MOST_RUNS)

    def runs_in_sight(self) -> int:
        if not self._waiting:
            self._plan()
        return sum(self._wanted[case] - case.old.runs for case in set(self._waiting))
