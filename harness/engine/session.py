"""The only loop that runs tests: ask, run, judge, record, tell, until the source or the budget ends."""

import logging
import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import NamedTuple, Protocol

from ...scenarios.errors import BackendUnusableError, HairpinError
from ...scenarios.outcome import Outcome, is_avoidable
from ...scenarios.plugin import Run
from ...scenarios.seeds import derive_seed
from ...scenarios.variables import Value
from ..budget import Budget
from ..store.log import Ask, Asked, Ended, Entry, Journal, SessionKey, SessionLog, Tell, Timed, Told, Try
from .attempt import Attempt, Attempts
from .clock import Clock
from .executors import Executor, Order
from .sources import Listed, Proposal, Source

log = logging.getLogger(__name__)

_STEERED_WEIGHT = 0.5  # below it, a test was over twice as likely to be drawn as to come up
_HEARTBEAT_S = 1.0
# Results are put in the order of the simulated clock only while no test takes longer than this. Beyond
# it, waiting for that order would leave rigs idle, and costly results unstored.
_PATIENCE_S = 0.5


class ErrorLimitError(BackendUnusableError):
    """Too many errors came in a row."""


class StopRule(Protocol):
    """Ends a session within its budget. Like a source, it is told the stored results again on a resume."""

    @property
    def most_tests(self) -> int:
        """How many may have been asked for by now."""

    @property
    def is_met(self) -> bool: ...

    def hear(self, position: int, outcome: Outcome) -> None: ...


@dataclass(frozen=True)
class SessionRules:
    #: None for tests that all run whatever they cost. No clock runs then, and a rig takes them in batches.
    budget: Budget | None
    retries: int
    max_errors: int
    #: With a test's position, this gives its seed.
    seed_path: Sequence[int | str] = ()
    most_tests: int | None = None  # whatever the budget
    reference: "Reference | None" = None
    stop: StopRule | None = None


class Result(NamedTuple):
    ask: Ask
    tell: Tell
    traced: Run | None = None  # with its trace and files, which no log holds

    @property
    def outcome(self) -> Outcome:
        return self.tell.outcome(self.ask.scenario)


class Session:
    """Rig threads record their results at once, under `_changed`; only the caller's thread talks to the source."""

    def __init__(
        self,
        key: SessionKey,
        source: Source,
        executor: Executor,
        journal: Journal,
        rules: SessionRules,
        past: SessionLog,
        on_result: Callable[[Result], None] = lambda _: None,
    ) -> None:
        self._source, self._executor, self._rules, self._past = source, executor, rules, past
        self._write: Callable[[Entry], None] = partial(journal, key)
        self._on_result = on_result
        self._clock = Clock(executor.clock, past, rules.budget.seconds) if rules.budget else None
        caps = (rules.budget.tests if rules.budget else None, rules.most_tests)
        self._most_tests = min((cap for cap in caps if cap is not None), default=math.inf)
        # A pool answers "not recorded" for any number of scenarios without being broken.
        asks_beyond_a_pool = executor.space.pool is not None and rules.budget is None
        self._most_errors = rules.max_errors if rules.max_errors and not asks_beyond_a_pool else math.inf
        earlier: defaultdict[int, list[Try]] = defaultdict(list)
        for spoilt in past.tries:
            earlier[spoilt.position].append(spoilt)
        self._attempts = Attempts(
            executor.space, rules.retries, self._note, lambda: executor.is_closed, dict(earlier)
        )
        self._changed = threading.Condition()
        self._left_over = past.unfinished()
        self._asked, self._heard = len(past.asks), 0
        self._extra_runs = 0  # of a costly reference
        self._choosing_s = 0.0  # spent in the source, and not yet charged to a test
        self._traced: set[int] = set()
        self._in_flight: dict[int, int] = {}  # each test's rig, by position
        self._ahead_of_time: list[Result] = []  # done, but not yet on the simulated clock
        self._keeps_order = True
        self._unheard: list[Result] = []
        self._free_since_s: dict[int, float] = {}  # by rig, for those that have just finished a test
        self._errors_in_a_row = 0
        self._failure: BaseException | None = None

    def run(self) -> None:
        """From where its log ends to the end of its budget."""
        clock = self._clock
        assert clock
        self._catch_up()
        clock.start()
        self._write(Timed(clock.kind, clock.now))
        over = threading.Event()
        threading.Thread(target=self._keep_time, args=(clock, over), daemon=True).start()
        try:
            self.advance()
        finally:
            over.set()
        clock.stop()
        self._write(Timed(clock.kind, clock.now))
        is_spent = clock.spent or self._tests_left <= 0
        if self._rules.stop and self._rules.stop.is_met:
            self._write(Ended("dry"))
        else:
            self._write(
                Ended("budget" if is_spent else "exhausted" if self._source.exhausted else "generator")
            )

    def advance(self) -> None:
        """For as long as the source has tests, and the budget room for them."""
        while self._left_over:
            self._launch([self._left_over.pop(0)])
        while True:
            with self._changed:
                results, self._unheard = self._unheard, []
                busy = set(self._in_flight.values())
                free_since_s, self._free_since_s = self._free_since_s, {}
            for result in results:
                self._on_result(result)
            try:
                if self._failure is None:
                    free_since_s |= self._tell(results)
                    self._fill(
                        {rig: free_since_s.get(rig) for rig in range(self._executor.count) if rig not in busy}
                    )
            except HairpinError as error:
                self._failure = self._failure or error
            with self._changed:
                # After a failure, the tests that are still running are paid for: wait for them.
                if not self._in_flight and not self._unheard:
                    break
                self._await_arrival()
        if self._failure is not None:
            raise self._failure

    def _catch_up(self) -> None:
        """Repeat the logged calls, which puts the source back in its state."""
        results = [Result(self._past.asks[tell.position - 1], tell) for tell in self._past.tells]
        in_step = True
        for _, group in groupby(self._past.asks, key=lambda ask: ask.batch):
            batch = list(group)
            self._tell(results[self._heard : batch[0].heard])
            scenarios = [ask.scenario for ask in batch]
            if in_step and [proposal.scenario for proposal in self._source.ask(batch[0].wanted)] != scenarios:
                in_step = False
                log.warning("The generator no longer repeats its earlier choices. The stored tests stand.")
            for scenario in scenarios:
                self._source.mark_tried(scenario)
        self._unheard = results[self._heard :]
        self._choosing_s = 0.0
        self._free_since_s = {ask.rig: tell.ended_s for ask, tell, _ in self._unheard}

    def _tell(self, results: Sequence[Result]) -> dict[int, float]:
        """Returns when each rig is free again, if a costly reference has held it up."""
        held_up = {}
        for result in results:
            outcome, (ask, tell, _) = result.outcome, result
            if (
                (reference := self._rules.reference)
                and tell.status == "violation"
                and not (tell.late and reference.is_costly)
            ):
                (held,) = reference.hold([ask])
                outcome = replace(outcome, avoidable=is_avoidable(held.status))
                if reference.is_costly and self._clock:
                    cost_s = held.wall_s if held.duration_s is None else held.duration_s
                    held_up[ask.rig] = self._clock.pass_time(tell.ended_s + cost_s)
                    self._extra_runs += 1
            if self._rules.stop and not tell.late:
                self._rules.stop.hear(ask.position, result.outcome)
            started = time.perf_counter()
            self._source.tell(outcome)
            self._choosing_s += time.perf_counter() - started
        self._heard += len(results)
        return held_up

    @property
    def _tests_left(self) -> float:
        return (
            self._most_tests
            - self._asked
            - (self._extra_runs if self._rules.budget and self._rules.budget.tests else 0)
        )

    def _fill(self, idle: dict[int, float | None]) -> None:
        """`idle` has each free rig, and when it finished if that was just now."""
        clock = self._clock
        rigs = [
            rig for rig, since_s in idle.items() if not clock or clock.has_time_at(clock.start_time(since_s))
        ]
        room = len(rigs) * (1 if clock else self._executor.batch_size)
        if self._rules.stop:
            room = min(room, self._rules.stop.most_tests - self._asked)
        if (wanted := int(min(room, self._tests_left))) <= 0:
            return
        if clock:
            clock.refuse_to_stand_still()
        started = time.perf_counter()
        proposals = self._source.ask(wanted)
        self._choosing_s += time.perf_counter() - started
        if not proposals or (clock and clock.has_run_out):  # choosing may have used up the last of the budget
            return
        first, share = self._asked + 1, math.ceil(len(proposals) / len(rigs))
        call = self._choosing_s / len(proposals), first, wanted, self._heard
        self._choosing_s = 0.0
        asks = []
        for position, (scenario, role, seed, traced, draw) in enumerate(proposals, start=first):
            rig = rigs[(position - first) // share]
            seed = derive_seed(*self._rules.seed_path, position) if seed is None else seed
            asks.append(
                Ask(
                    position,
                    scenario,
                    seed,
                    rig,
                    clock.start_time(idle[rig]) if clock else 0.0,
                    *call,
                    role,
                    draw,
                )
            )
            if traced:
                self._traced.add(position)
        with self._changed:
            self._write(Asked(asks))
        self._asked += len(asks)
        for start in range(0, len(asks), share):
            self._launch(asks[start : start + share])

    def _launch(self, asks: list[Ask]) -> None:
        """On one rig."""
        rig = asks[0].rig % self._executor.count
        with self._changed:
            for ask in asks:
                self._in_flight[ask.position] = rig
        self._executor.submit(rig, partial(self._work, rig, asks))

    def _work(self, rig: int, asks: list[Ask]) -> None:
        def run(some: Sequence[Ask]) -> list[Run]:
            return self._executor.run(
                rig, [Order(a.scenario, a.seed, a.position in self._traced) for a in some]
            )

        try:
            attempts = self._attempts.make(asks, run)
            with self._changed:
                if not self._executor.is_closed:  # a run that was cut short is unfinished, not an error
                    self._finished(attempts)
                self._changed.notify()
        except BaseException as error:  # in a rig's thread it would be lost
            with self._changed:
                self._fail(error, asks)
                self._changed.notify()
            if isinstance(error, KeyboardInterrupt) and self._executor.is_inline:
                raise

    def _note(self, spoilt: Try) -> None:
        with self._changed:
            self._write(spoilt)

    def _fail(self, error: BaseException, unfinished: Iterable[Ask]) -> None:
        self._failure = self._failure or error
        for ask in unfinished:
            self._in_flight.pop(ask.position, None)

    def _await_arrival(self) -> None:
        while self._in_flight and not self._unheard:
            ahead = self._ahead_of_time
            if ahead and (len(ahead) == len(self._in_flight) or not self._keeps_order):
                ahead.sort(key=lambda result: (result.tell.ended_s, result.tell.position))
                self._record([ahead.pop(0)])
            elif ahead:
                self._keeps_order = self._changed.wait(_PATIENCE_S) and self._keeps_order
            else:
                self._changed.wait()

    def _keep_time(self, clock: Clock, over: threading.Event) -> None:
        """So that a test which is cut short by a kill is charged the time that it had run."""
        while not over.wait(_HEARTBEAT_S):
            # The next ask or result meets the same trouble, and reports it.
            with self._changed, suppress(HairpinError, KeyboardInterrupt):
                if self._in_flight and clock.kind != "simulated" and not over.is_set():
                    self._write(Timed(clock.kind, clock.now))

    def _finished(self, attempts: list[Attempt]) -> None:
        results = [*map(self._result, attempts)]
        if attempts[0].wall_s > _PATIENCE_S and not self._executor.is_instant:
            self._keeps_order = False
        if self._clock and self._clock.kind == "simulated" and self._keeps_order:
            self._ahead_of_time += results
        else:
            self._record(results)

    def _result(self, attempt: Attempt) -> Result:
        ask, run, status, tries, wall_s = attempt
        duration_s, ended_s, late = run.duration_s, 0.0, False
        if clock := self._clock:
            kind = clock.kind
            duration_s, ended_s = clock.charge(attempt)
            late = clock.is_late(ended_s)
            if clock.kind != kind:
                self._write(Timed(clock.kind, clock.now))
        error, trouble = (None, run.error) if status == "violation" else (run.error, None)
        timing = tries, ended_s, wall_s, late
        tell = Tell(
            ask.position, status, dict(run.measures), duration_s, error, *timing, trouble, run.signature
        )
        return Result(ask, tell, run if ask.position in self._traced else None)

    def _record(self, results: list[Result]) -> None:
        try:
            self._write(Told([result.tell for result in results]))
        except HairpinError as error:
            self._fail(error, (result.ask for result in results))
            return
        for ask, tell, _ in results:
            if self._clock:
                self._clock.advance(tell)
            self._free_since_s[self._in_flight.pop(tell.position)] = tell.ended_s
            # An estimate aims at errors as at failures, so a streak of those is no sign of a broken rig.
            was_sought = tell.status == "error" and ask.draw is not None and ask.draw.weight < _STEERED_WEIGHT
            if tell.status != "invalid" and not was_sought:
                self._errors_in_a_row = self._errors_in_a_row + 1 if tell.status == "error" else 0
        self._unheard += results
        if self._errors_in_a_row >= self._most_errors and self._failure is None:
            self._failure = ErrorLimitError(
                f"Stopped after {self._errors_in_a_row} errors in a row (--max-errors). The last: {tell.error}"
            )


class OnDemand:
    """A session for whoever names its tests as they go, and waits for them. What its log holds does not run again."""

    def __init__(
        self,
        key: SessionKey,
        executor: Executor,
        journal: Journal,
        rules: SessionRules,
        past: SessionLog,
        recalls_errors: bool = True,
    ) -> None:
        self._source, self._write = Listed(), partial(journal, key)
        self._session = Session(key, self._source, executor, journal, rules, past, self._arrived)
        self._recalls_errors, self._next_position = recalls_errors, len(past.asks) + 1
        # By scenario, not by position: a call just before a kill need not come again in the same place.
        self._stored: defaultdict[tuple[Value, ...], deque[Result]] = defaultdict(deque)
        self._awaited: dict[int, int] = {}  # each proposal's place in its call, by position
        self._on_result: Callable[[int, Result], None] = lambda *_: None
        #: Set once the error limit is reached. The next test that would have to run raises it.
        self.stopped: ErrorLimitError | None = None
        for ask, tell in past.finished():
            self._arrived(Result(ask, tell))

    def run(self, proposals: Sequence[Proposal]) -> list[Result]:
        """In the same order."""
        results: dict[int, Result] = {}
        self.stream(proposals, results.__setitem__)
        return [results[place] for place in range(len(proposals))]

    def stream(self, proposals: Iterable[Proposal], on_result: Callable[[int, Result], None]) -> None:
        """Hands over each result as it arrives, with its proposal's place among the others."""
        self._on_result = on_result
        self._advance()  # whatever a kill left unfinished
        for place, proposal in enumerate(proposals):
            if known := self._recall(proposal):
                on_result(place, known)
            else:
                self._source.add(proposal)
                self._awaited[self._next_position] = place
                self._next_position += 1
        self._advance()

    def end(self) -> None:
        self._write(Ended("budget"))

    def _advance(self) -> None:
        try:
            self._session.advance()
        except ErrorLimitError as error:
            self.stopped = error
            if self._awaited:
                raise

    def _arrived(self, result: Result) -> None:
        if result.ask.position in self._awaited:
            self._on_result(self._awaited.pop(result.ask.position), result)
        elif self._recalls_errors or result.tell.status != "error":
            self._stored[tuple(result.ask.scenario.values())].append(result)

    def _recall(self, proposal: Proposal) -> Result | None:
        if not proposal.traced and (waiting := self._stored.get(tuple(proposal.scenario.values()))):
            for place, result in enumerate(waiting):
                if proposal.seed in (None, result.ask.seed):
                    del waiting[place]
                    return result
        return None


class Reference(NamedTuple):
    """Another driver or backend. A failure is avoidable where this passes the same scenario, with the same seed."""

    session: OnDemand
    is_costly: bool

    def hold(self, asks: Sequence[Ask]) -> list[Tell]:
        try:
            results = self.session.run([Proposal(ask.scenario, "reference", ask.seed) for ask in asks])
        except ErrorLimitError as error:
            raise ErrorLimitError(f"--reference: {error}") from None
        return [result.tell for result in results]
