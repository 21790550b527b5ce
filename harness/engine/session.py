"""The one loop: ask, run, record, tell, until the budget ends."""

import logging
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from ...scenarios.errors import BackendUnusableError, HairpinError
from ...scenarios.outcome import Outcome
from ...scenarios.seeds import derive_seed
from ..budget import Budget
from ..store.log import Ask, Journal, SessionLog, Source, Tell
from .attempts import Attempt, lost_twice
from .clock import Clock
from .rigs import Rigs

log = logging.getLogger(__name__)

_HEARTBEAT_S = 1.0
# Results are put in the order of the simulated clock only while no test takes longer than this. Beyond
# it, waiting for that order would leave rigs idle, and costly results unstored.
_PATIENCE_S = 0.5


@dataclass(frozen=True)
class Limits:
    budget: Budget
    max_errors: int = 0
    most_tests: int | None = None  # whatever the budget


class Session:
    """Rig threads record their results at once, under `_changed`; only `run`'s thread talks to the generator."""

    def __init__(
        self,
        source: Source,
        rigs: Rigs,
        journal: Journal,
        limits: Limits,
        seed_path: Sequence[int | str],
        past: SessionLog,
    ) -> None:
        self._source, self._rigs, self._journal = source, rigs, journal
        self._limits, self._seed_path, self._past = limits, seed_path, past
        self._clock = Clock(rigs.clock, past, limits.budget.seconds)
        self._changed = threading.Condition()
        self._asked = len(past.asks)
        self._heard = 0
        self._choosing_s = 0.0  # spent in the source, and not yet charged to a test
        self._in_flight: dict[int, Ask] = {}
        self._ahead_of_time: list[Tell] = []  # done, but not yet on the simulated clock
        self._keeps_order = True
        self._unheard: list[Outcome] = []
        self._free_since_s: dict[int, float] = {}  # by rig, for those that have just finished a test
        self._errors_in_a_row = 0
        self._failure: BaseException | None = None

    def run(self, given_up: Mapping[int, str] | None = None) -> None:
        """`given_up` has the cause for each unfinished test that is not to run again."""
        self._catch_up()
        self._clock.start()
        self._journal.timed(self._clock.kind, self._clock.now)
        over = threading.Event()
        threading.Thread(target=self._keep_time, args=(over,), daemon=True).start()
        try:
            self._launch(self._past.unfinished(), given_up or {})
            while self._step():
                pass
        finally:
            over.set()
        self._journal.timed(self._clock.kind, self._clock.now)
        if self._clock.spent or self._tests_left() == 0:
            self._journal.ended("budget")
        else:
            self._journal.ended("exhausted" if self._source.exhausted else "generator")

    def _step(self) -> bool:
        with self._changed:
            outcomes, self._unheard = self._unheard, []
            busy = {ask.rig for ask in self._in_flight.values()}
            free_since_s, self._free_since_s = self._free_since_s, {}
        try:
            if self._failure is None:
                for outcome in outcomes:
                    self._tell(outcome)
                self._fill({rig: free_since_s.get(rig) for rig in range(self._rigs.count) if rig not in busy})
        except HairpinError as error:
            self._failure = self._failure or error
        with self._changed:
            # After a failure, the tests that are still running are paid for: wait for them.
            if not self._in_flight and not self._unheard:
                if self._failure is not None:
                    raise self._failure
                return False
            self._await_arrival()
        return True

    def _catch_up(self) -> None:
        """Repeat the logged calls, which puts the generator back in its state."""
        scenarios = {ask.position: ask.scenario for ask in self._past.asks}
        outcomes = [tell.outcome(scenarios[tell.position]) for tell in self._past.tells]
        in_step = True
        for _, group in groupby(self._past.asks, key=lambda ask: ask.batch):
            batch = list(group)
            for outcome in outcomes[self._heard : batch[0].heard]:
                self._tell(outcome)
            if in_step and [p.scenario for p in self._source.ask(batch[0].wanted)] != [
                ask.scenario for ask in batch
            ]:
                in_step = False
                log.warning("The generator no longer repeats its earlier choices. The stored tests stand.")
            for ask in batch:
                self._source.mark_tried(ask.scenario)
        self._unheard = outcomes[self._heard :]
        self._choosing_s = 0.0
        for tell in self._past.tells[self._heard :]:
            self._free_since_s[self._past.asks[tell.position - 1].rig] = tell.ended_s

    def _tell(self, outcome: Outcome) -> None:
        started = time.perf_counter()
        self._source.tell(outcome)
        self._choosing_s += time.perf_counter() - started
        self._heard += 1

    def _tests_left(self) -> int:
        caps = [cap for cap in (self._limits.budget.tests, self._limits.most_tests) if cap is not None]
        return min([cap - self._asked for cap in caps], default=self._rigs.count)

    def _fill(self, idle: dict[int, float | None]) -> None:
        """`idle` has each free rig, and when it finished if that was just now."""
        clock = self._clock
        rigs = [rig for rig, since_s in idle.items() if clock.has_time_at(clock.start_time(since_s))]
        if (wanted := min(len(rigs), self._tests_left())) <= 0:
            return
        started = time.perf_counter()
        proposals = self._source.ask(wanted)
        self._choosing_s += time.perf_counter() - started
        # On the wall clock, choosing may have used up the last of the budget.
        if not proposals or (clock.kind == "wall" and clock.spent):
            return
        first = self._asked + 1
        shared = self._choosing_s / len(proposals), first, wanted, self._heard
        self._choosing_s = 0.0
        asks = []
        for position, (proposal, rig) in enumerate(zip(proposals, rigs, strict=False), start=first):
            seed = derive_seed(*self._seed_path, position) if proposal.seed is None else proposal.seed
            start_s = clock.start_time(idle[rig])
            asks.append(Ask(position, proposal.scenario, seed, rig, start_s, *shared, proposal.role))
        with self._changed:
            self._journal.asked(asks)
        self._asked += len(asks)
        self._launch(asks, {})

    def _launch(self, asks: list[Ask], given_up: Mapping[int, str]) -> None:
        with self._changed:
            self._in_flight.update({ask.position: ask for ask in asks})
        for ask in asks:
            if ask.position in given_up:
                self._finished(ask, lost_twice(given_up[ask.position]))
            else:
                self._rigs.start(ask, self._finished)

    def _await_arrival(self) -> None:
        while self._in_flight and not self._unheard:
            ahead = self._ahead_of_time
            if ahead and (len(ahead) == len(self._in_flight) or not self._keeps_order):
                ahead.sort(key=lambda tell: (tell.ended_s, tell.position))
                self._record(ahead.pop(0))
            elif ahead:
                self._keeps_order = self._changed.wait(_PATIENCE_S) and self._keeps_order
            else:
                self._changed.wait(_HEARTBEAT_S)  # on Windows, Ctrl-C does not end an endless wait

    def _keep_time(self, over: threading.Event) -> None:
        """So that a test which is cut short by a kill is charged the time that it had run."""
        while not over.wait(_HEARTBEAT_S):
            # The next ask or result meets the same trouble, and reports it.
            with self._changed, suppress(HairpinError, KeyboardInterrupt):
                if self._in_flight and self._clock.kind != "simulated" and not over.is_set():
                    self._journal.timed(self._clock.kind, self._clock.now)

    def _finished(self, ask: Ask, attempt: Attempt | BaseException) -> None:
        with self._changed:
            try:
                if isinstance(attempt, BaseException):
                    raise attempt
                tell = self._judge(ask, attempt)
                if attempt.wall_s > _PATIENCE_S and not self._rigs.is_instant:
                    self._keeps_order = False
                if self._clock.kind == "simulated" and self._keeps_order:
                    self._ahead_of_time.append(tell)
                else:
                    self._record(tell)
            except BaseException as error:  # in a rig's thread it would be lost
                self._in_flight.pop(ask.position, None)
                self._failure = self._failure or error
            self._changed.notify()

    def _judge(self, ask: Ask, attempt: Attempt) -> Tell:
        kind = self._clock.kind
        run, ended_s = self._clock.charge(ask, attempt)
        if self._clock.kind != kind:
            self._journal.timed(self._clock.kind, self._clock.now)
        status = self._rigs.space.status(Outcome(ask.scenario, run.measures, run.duration_s, run.error))
        late = self._clock.is_late(ended_s)
        return Tell(
            ask.position,
            status,
            dict(run.measures),
            run.duration_s,
            run.error,
            attempt.tries,
            ended_s,
            attempt.wall_s,
            late,
        )

    def _record(self, tell: Tell) -> None:
        try:
            self._journal.told(tell)
        except HairpinError as error:
            del self._in_flight[tell.position]
            self._failure = self._failure or error
            return
        self._clock.advance(tell)
        ask = self._in_flight.pop(tell.position)
        self._unheard.append(tell.outcome(ask.scenario))
        self._free_since_s[ask.rig] = tell.ended_s
        self._errors_in_a_row = 0 if tell.error is None else self._errors_in_a_row + 1
        if 0 < self._limits.max_errors <= self._errors_in_a_row and self._failure is None:
            self._failure = BackendUnusableError(
                f"Stopped after {self._errors_in_a_row} errors in a row (--max-errors). The last: {tell.error}"
            )
