"""The sessions of one command: its executor, its store, and the order in which they run."""

import logging
import math
import os
import queue
import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Self

from threadpoolctl import threadpool_limits

from ...scenarios.errors import BackendUnusableError
from ...scenarios.history import PackedOutcomes
from ...scenarios.outcome import Outcome
from ...scenarios.plugin import ClockKind
from ...scenarios.space import Space
from ..budget import Budget, counted, format_duration
from ..progress import showing
from ..store.log import Ask, Asked, Ended, Entry, Role, SessionKey, SessionLog, Tell, Told, Try
from ..store.store import Store
from .attempt import WorkerLostError
from .executors import Executor
from .executors.local import LocalExecutor
from .executors.messages import Assignment
from .executors.process import ProcessExecutor
from .executors.ray import RayExecutor
from .plan import Plan, number_base
from .progress import SessionProgress
from .search import Searcher
from .session import OnDemand, Reference, Session, SessionRules
from .sources import Source, SourceMaker

log = logging.getLogger(__name__)

GIVEN_PRIOR = SessionKey("prior", "given", 1)
NO_SEED = -1
_COMPANIONS: tuple[Role, ...] = ("rehearsal", "reference")
_MOST_WORKERS_UNASKED = 8
_PRIOR_ROWS_AT_ONCE = 1000
_LIBRARIES = ("hairpin", "numpy", "scipy", "scikit-learn", "numba", "causal-learn", "dowhy", "pymoo")


def enter(store: Store, plan: Plan, given_prior: Sequence[Outcome] = (), seeds: Sequence[int] = ()) -> None:
    """Store the plan and its sessions, and a prior that came from a file, all or nothing."""
    with store.transaction():
        plan.keep_in(store)
        if store.setting("versions") is None:
            store.set("versions", {"python": python_version()} | {name: version(name) for name in _LIBRARIES})
        for repetition in range(1, plan.repetitions + 1):
            for place, generator in enumerate(plan.generators):
                store.add_session(
                    SessionKey("test", generator.name, repetition), number_base(place, repetition)
                )
        if given_prior:
            _enter_prior(store, plan.load_space(), given_prior, seeds)


def _enter_prior(store: Store, space: Space, outcomes: Sequence[Outcome], seeds: Sequence[int]) -> None:
    for start in range(0, len(outcomes), _PRIOR_ROWS_AT_ONCE):
        numbered = list(enumerate(outcomes[start : start + _PRIOR_ROWS_AT_ONCE], start=start + 1))
        asks = [Ask(n, o.scenario, seeds[n - 1] if seeds else NO_SEED, role="prior") for n, o in numbered]
        tells = [
            Tell(n, space.status(o), dict(o.measures), o.duration_s, o.error, signature=o.signature)
            for n, o in numbered
        ]
        store.write(GIVEN_PRIOR, Asked(asks))
        store.write(GIVEN_PRIOR, Told(tells))
    store.write(GIVEN_PRIOR, Ended("exhausted"))


def worker_count(asked_for: int | None, clock: ClockKind | None, sessions: int) -> int:
    """Only a backend that is known to be simulated runs side by side unasked: a real rig may be one of a kind."""
    unasked = min(len(os.sched_getaffinity(0)), _MOST_WORKERS_UNASKED) if clock == "simulated" else 1
    return max(1, min(asked_for or unasked, sessions))


def time_in_all(plan: Plan, clock: ClockKind | None, spent_s: Sequence[float], workers: int) -> str | None:
    """What someone should know before they start on the wall clock. `spent_s` has one entry per session."""
    if clock == "simulated" or not spent_s or not plan.rig.declared.needs_rig:
        return None
    if plan.budget.seconds is not None:
        total_s = max(math.ceil(len(spent_s) / workers) * plan.budget.seconds - sum(spent_s) / workers, 0)
        length = f"about {format_duration(total_s)} in all"
    else:
        length = f"as long as {counted(len(spent_s) * (plan.budget.tests or 0), 'test')} in all"
    if plan.prior.random_runs and not any(spent_s):
        length += f", after {counted(plan.prior.random_runs, 'random run')} for the prior"
    opening = (
        "On the wall clock, this"
        if clock
        else "Unless the backend states duration_s, this is on the wall clock and"
    )
    return f"{opening} takes {length} ({counted(len(spent_s), 'session')} of {plan.budget})."


class Campaign:
    """Opens the plan's backend at once, so that a mistake shows before anything is written."""

    def __init__(
        self, plan: Plan, logs: Path | None, workers: int | None = None, show_progress: bool = False
    ) -> None:
        """`workers` is how many sessions may run at once; the plan says how many tests of one session."""
        self.plan, self._logs, self._workers = plan, logs and logs.absolute(), workers
        #: Where the sessions are kept. Without one, they leave no record.
        self.store: Store | None = None
        self._progress, self._show_progress = SessionProgress(), show_progress
        self._last_prior: tuple[SessionKey, PackedOutcomes] | None = None
        self._held = ExitStack()
        self.executor: Executor = self._held.enter_context(
            RayExecutor(plan, plan.ray_address, workers, self._logs)
            if plan.ray_address
            else LocalExecutor(lambda rig: plan.rig.open(plan.load_space(), rig, self._logs), plan.rigs)
        )
        self._searcher = Searcher(plan, self.executor)
        self._held.callback(self._searcher.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def open_companions(self) -> None:
        """The reference and the backends to rehearse on, so that no mistake waits until its turn has come."""
        self._searcher.open_reference()
        for choice in self.plan.generators:
            self._searcher.rehearsal_for(choice.name)

    def reference_for(self, key: SessionKey) -> Reference | None:
        past = self.store.log(key.companion("reference")) if self.store else SessionLog()
        return self._searcher.reference_for(key, self.journal, past)

    def journal(self, key: SessionKey, entry: Entry) -> None:
        if self.store:
            self.store.write(key, entry)
        self._progress.see(key, entry)

    def aside(self, role: Role, name: str) -> SessionKey:
        """For runs that are never counted: the session of that name which was cut short, or else a new one."""
        rows = (
            [row for row in self.store.sessions() if (row.key.role, row.key.generator) == (role, name)]
            if self.store
            else []
        )
        last = max(rows, key=lambda row: row.key, default=None)
        return last.key if last and last.ending is None else SessionKey(role, name, len(rows) + 1)

    @contextmanager
    def on_demand(self, key: SessionKey, most_tests: int) -> Iterator[OnDemand]:
        """A session of tests that the caller names. Unless it is counted, a stored error runs again."""
        past, rules = (
            self._watched(key, Budget(tests=most_tests)),
            SessionRules(None, self.plan.rig.retries, self.plan.max_errors),
        )
        if key.role == "test":
            self._progress.expect(most_tests - len(past.tells))
        elif past.tells:
            log.info("Going on from %s of an unfinished check.", counted(len(past.tells), "run"))
        with self._shown():
            session = OnDemand(
                key, self.executor, self.journal, rules, past, recalls_errors=key.role == "test"
            )
            yield session
        if key.role == "test" or not session.stopped:
            session.end()

    def run(self, key: SessionKey, source: Source, expected: Budget, seed_path: Sequence[int | str]) -> None:
        """A session of a source that counts its own tests. Of the plan's budget, only the time binds it."""
        past = self._watched(key, expected)
        self._announce(
            self.plan.model_copy(update={"budget": expected}), [past.elapsed_s], len(past.tells), 1
        )
        rules = SessionRules(
            Budget(seconds=self.plan.budget.seconds), self.plan.rig.retries, self.plan.max_errors, seed_path
        )
        with self._shown(), threadpool_limits(1, user_api="blas"):
            Session(key, source, self.executor, self.journal, rules, past).run()

    def search(
        self, store: Store, given_prior: Sequence[Outcome] = (), make_source: SourceMaker | None = None
    ) -> None:
        """The generators' unfinished sessions. `given_prior` has just been entered, and need not be read back."""
        plan, executor, self._searcher.make_source = self.plan, self.executor, make_source
        if isinstance(given_prior, PackedOutcomes):
            self._last_prior = GIVEN_PRIOR, given_prior
        sessions = [row for row in store.sessions() if row.key.role == "test"]
        unfinished = sorted(
            (row for row in sessions if row.ending is None), key=lambda row: self._turn(row.key)
        )
        self._progress.sessions, self._progress.done = len(sessions), len(sessions) - len(unfinished)
        room = executor.room if isinstance(executor, RayExecutor) else None
        count = worker_count(
            min(self._workers or room, room) if room else self._workers, executor.clock, len(unfinished)
        )
        self._announce(plan, [row.elapsed_s for row in unfinished], 0, count)
        pool = self._pool(count) if count > 1 or (room and plan.command == "compare") else None
        with self._shown():
            # The first prior settles the clock, and with it whether each repetition gets its own.
            if plan.prior.random_runs and unfinished:
                self._search(store, [SessionKey("prior", "random", 1)], pool, count)
                self._search(
                    store, sorted({self._prior_key(store, row.key) for row in unfinished}), pool, count
                )
            self._search(store, [row.key for row in unfinished], pool, count)
        users = {row.key.generator for row in store.sessions() if row.key.role == "rehearsal"}
        if plan.rehearsal and not users - plan.own_rehearsals.keys():
            log.warning("--rehearse %s: no generator used it. scout does.", plan.rehearsal.backend.name)
        for name in sorted(plan.own_rehearsals.keys() - users):
            log.warning("--config: %s names a backend to rehearse on, but never used it.", name)

    def _turn(self, key: SessionKey) -> tuple[int, int]:
        """Repetition by repetition, so that a comparison cut short is still fair.

        Each round of repetitions gives every generator every place once, and the next round runs them the other way
        about, so that none gains from a rig that drifts.
        """
        names = [choice.name for choice in self.plan.generators]
        rounds, shift = divmod(key.repetition - 1, len(names))
        place = (names.index(key.generator) - shift) % len(names)
        return key.repetition, -place if rounds % 2 else place

    def _shown(self) -> AbstractContextManager[None]:
        return showing(self._progress.__str__) if self._show_progress else nullcontext()

    def _watched(self, key: SessionKey, budget: Budget) -> SessionLog:
        past = self.store.log(key) if self.store else SessionLog()
        past.clock = past.clock or (self.store.clock() if self.store else None)
        self._progress.watch(key, budget, past)
        return past

    def _announce(self, plan: Plan, spent_s: Sequence[float], done: int, workers: int) -> None:
        clock = self.executor.clock or (self.store.clock() if self.store else None)
        if notice := time_in_all(plan, clock, spent_s, workers):
            log.info(notice)
        if plan.budget.tests is not None and (done or not any(spent_s)):
            self._progress.expect(len(spent_s) * plan.budget.tests + plan.prior.random_runs - done)

    def _pool(self, count: int) -> ProcessExecutor:
        if not isinstance(pool := self.executor, ProcessExecutor):
            self._held.close()  # the workers open their own
            pool = self._held.enter_context(ProcessExecutor(self.plan, self._logs))
        pool.grow(count)
        return pool

    def _search(
        self, store: Store, keys: Sequence[SessionKey], pool: ProcessExecutor | None, count: int
    ) -> None:
        """Each worker takes the next session as soon as it is free. After a failure none is begun."""
        ended = {row.key for row in store.sessions() if row.ending}
        keys = [key for key in keys if key not in ended]
        if pool is None:
            for key in keys:
                self._searcher.run(self._assignment(store, key), self.journal)
            return
        waiting, failures = deque(keys), list[BaseException]()
        finished: queue.SimpleQueue[None] = queue.SimpleQueue()
        turn = threading.Lock()

        def take() -> SessionKey | None:
            with turn:
                return waiting.popleft() if waiting and not failures else None

        def serve() -> None:
            try:
                while (key := take()) is not None:
                    self._see_through(store, key, pool)
            except BaseException as error:
                failures.append(error)
            finished.put(None)

        for _ in range(count):
            threading.Thread(target=serve, daemon=True).start()
        for _ in range(count):
            finished.get()
        if failures:
            raise failures[0]

    def _see_through(self, store: Store, key: SessionKey, pool: ProcessExecutor) -> None:
        """A lost worker's session goes on from the store, on another."""
        losses: Counter[tuple[int, int]] = Counter()
        while True:
            try:
                return pool.search(self._assignment(store, key), self.journal)
            except WorkerLostError as loss:
                past = store.log(key)
                losses[place := (len(past.asks), len(past.tells))] += 1
                if losses[place] > (2 if past.unfinished() else 1):
                    raise BackendUnusableError(
                        f"The worker that ran {key.generator}, repetition {key.repetition} {loss}, "
                        "and so was the one before."
                    ) from None
                for ask in past.unfinished():
                    self.journal(key, Try(ask.position, f"its worker {loss}", lost=True))

    def _assignment(self, store: Store, key: SessionKey) -> Assignment:
        prior = (
            self._prior(store, self._prior_key(store, key))
            if key.role == "test"
            else PackedOutcomes.of(self.executor.space, ())
        )
        past = self._watched(key, self.plan.budget_of(key))
        rehearsed, references = (
            store.log(key.companion(role)) if key.role == "test" else SessionLog() for role in _COMPANIONS
        )
        return Assignment(key, prior.points, prior.numbers, past, rehearsed, references)

    def _prior_key(self, store: Store, session: SessionKey) -> SessionKey:
        if not self.plan.prior.random_runs:
            return GIVEN_PRIOR
        return SessionKey("prior", "random", session.repetition if store.clock() == "simulated" else 1)

    def _prior(self, store: Store, key: SessionKey) -> PackedOutcomes:
        if (known := self._last_prior) is None or known[0] != key:
            tests = (test for row in store.sessions(key) for test in store.finished_tests(row))
            outcomes = (tell.outcome(ask.scenario) for ask, tell in tests)
            known = self._last_prior = key, PackedOutcomes.of(self.executor.space, outcomes)
        return known[1]
