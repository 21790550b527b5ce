"""All the sessions of an output folder: entering them in the store, and running those that are unfinished."""

import logging
import math
import os
from collections.abc import Sequence
from contextlib import nullcontext
from importlib.metadata import version
from platform import python_version

from ...scenarios.history import PackedOutcomes
from ...scenarios.outcome import Outcome
from ...scenarios.plugin import ClockKind
from ...scenarios.space import Space
from ..budget import counted, format_duration
from ..store.log import Ask, Journal, SessionKey, Tell
from ..store.store import SessionRow, Store
from .job import Job, number_base
from .plan import Plan
from .pool import Pool
from .progress import Progress
from .rigs import Rigs
from .workers import run_sessions

log = logging.getLogger(__name__)

GIVEN_PRIOR = SessionKey("prior", "given", 1)
NO_SEED = -1
_MOST_WORKERS_UNASKED = 8
_PRIOR_ROWS_AT_ONCE = 1000
_LIBRARIES = ("hairpin", "numpy", "scipy", "scikit-learn", "numba", "causal-learn", "dowhy", "pymoo")


def enter(store: Store, plan: Plan, given_prior: Sequence[Outcome] = (), seeds: Sequence[int] = ()) -> None:
    """Store the plan and its sessions, and a prior that came from a file, all or nothing."""
    with store.transaction(forced_to_disk=True):
        store.set("plan", plan.model_dump(mode="json"))
        if store.setting("versions") is None:
            store.set("versions", {"python": python_version()} | {name: version(name) for name in _LIBRARIES})
        for repetition in range(1, plan.repetitions + 1):
            for place, generator in enumerate(plan.generators):
                store.journal(SessionKey("test", generator.name, repetition), number_base(place, repetition))
        if given_prior:
            _enter_prior(store, plan.load_space(), given_prior, seeds)


def _enter_prior(store: Store, space: Space, outcomes: Sequence[Outcome], seeds: Sequence[int]) -> None:
    journal = store.journal(GIVEN_PRIOR)
    for start in range(0, len(outcomes), _PRIOR_ROWS_AT_ONCE):
        numbered = list(enumerate(outcomes[start : start + _PRIOR_ROWS_AT_ONCE], start=start + 1))
        journal.entered(
            [Ask(n, o.scenario, seeds[n - 1] if seeds else NO_SEED, role="prior") for n, o in numbered],
            [Tell(n, space.status(o), dict(o.measures), o.duration_s) for n, o in numbered],
        )
    journal.ended("exhausted")


def worker_count(asked_for: int | None, clock: ClockKind | None, sessions: int) -> int:
    """Only a backend that is known to be simulated runs side by side unasked: a real rig may be one of a kind."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    unasked = min(cores, _MOST_WORKERS_UNASKED) if clock == "simulated" else 1
    return max(1, min(asked_for or unasked, sessions))


def time_in_all(plan: Plan, clock: ClockKind | None, spent_s: Sequence[float], workers: int) -> str | None:
    """What someone should know before they start on the wall clock. `spent_s` has one entry per session."""
    if clock == "simulated" or not spent_s:
        return None
    rounds = math.ceil(len(spent_s) / workers)
    if plan.budget.seconds is not None:
        total_s = max(rounds * plan.budget.seconds - sum(spent_s) / workers, 0)
        length = f"about {format_duration(total_s)} in all"
    else:
        tests = plan.budget.tests or 0
        longest_s = rounds * math.ceil(tests / plan.rigs) * plan.rig.timeout_s * (plan.rig.retries + 1)
        length = (
            f"as long as {counted(len(spent_s) * tests, 'test')} in all: at most {format_duration(longest_s)}"
        )
    if plan.prior.random_runs and not any(spent_s):
        length += f", after {counted(plan.prior.random_runs, 'random run')} for the prior"
    opening = (
        "On the wall clock"
        if clock
        else "Unless the backend states duration_s, this is on the wall clock and"
    )
    return f"{opening}{', this' if clock else ''} takes {length} ({counted(len(spent_s), 'session')} of {plan.budget})."


class Campaign:
    def __init__(self, store: Store, plan: Plan, rigs: Rigs, given_prior: Sequence[Outcome] = ()) -> None:
        """`given_prior` is what has just been entered, which need not be read back."""
        self._store, self._plan, self._rigs = store, plan, rigs
        tests = [row for row in store.sessions() if row.key.role == "test"]
        self._unfinished = [row for row in tests if row.ending is None]
        self._progress = Progress(len(tests), len(tests) - len(self._unfinished))
        self._workers: tuple[Pool, int] | None = None
        self._last_prior = (GIVEN_PRIOR, given_prior) if isinstance(given_prior, PackedOutcomes) else None

    def run(self, workers: int | None, show_progress: bool) -> None:
        """Generators take turns, repetition by repetition, so that a comparison cut short is still fair."""
        if room := self._rigs.room:
            workers = min(workers or room, room)
        count = worker_count(workers, self._rigs.clock, len(self._unfinished))
        clock = self._rigs.clock or self._store.clock()
        if notice := time_in_all(self._plan, clock, [row.elapsed_s for row in self._unfinished], count):
            log.info(notice)
        if count > 1 or (room and self._plan.command == "compare"):
            self._workers = self._rigs.workers(count), count
        with self._progress.shown() if show_progress else nullcontext():
            if self._plan.prior.random_runs and self._unfinished:
                # The first prior settles the clock, and with it whether each repetition gets its own.
                self._run_priors([1])
                self._run_priors(sorted({self._prior_key(row.key).repetition for row in self._unfinished}))
            self._run(self._unfinished)
        self._warn_of_unused_rehearsals()

    def _warn_of_unused_rehearsals(self) -> None:
        plan = self._plan
        users = {row.key.generator for row in self._store.sessions() if row.key.role == "rehearsal"}
        if plan.rehearsal and not users - plan.own_rehearsals.keys():
            log.warning("--rehearse %s: no generator used it. scout does.", plan.rehearsal.backend.name)
        for name in sorted(plan.own_rehearsals.keys() - users):
            log.warning("--config: %s names a backend to rehearse on, but never used it.", name)

    def _prior_key(self, session: SessionKey) -> SessionKey:
        if not self._plan.prior.random_runs:
            return GIVEN_PRIOR
        return SessionKey("prior", "random", session.repetition if self._store.clock() == "simulated" else 1)

    def _run_priors(self, repetitions: Sequence[int]) -> None:
        keys = {SessionKey("prior", "random", repetition) for repetition in repetitions}
        for key in sorted(keys):
            self._store.journal(key)
        self._run([row for row in self._store.sessions() if row.key in keys and row.ending is None])

    def _run(self, sessions: Sequence[SessionRow]) -> None:
        keys = [session.key for session in sessions]
        if self._workers:
            run_sessions(*self._workers, keys, self._assign)
            return
        for job, journal in map(self._assign, keys):
            job.run(self._plan, self._rigs, journal)

    def _assign(self, key: SessionKey) -> tuple[Job, Journal]:
        store = self._store
        journal = store.journal(key)
        (session,) = store.sessions(key)
        past = store.log(session)
        past.clock = past.clock or store.clock()
        if key.role == "test":
            rehearsed = [
                outcome for row in store.sessions(key.rehearsal) for outcome in store.log(row).outcomes()
            ]
            job = Job(key, self._prior(self._prior_key(key)), past, rehearsed)
        else:
            job = Job(key, PackedOutcomes.of(self._rigs.space, ()), past, [])
        return job, self._progress.watch(journal, key, job.budget(self._plan), past)

    def _prior(self, key: SessionKey) -> PackedOutcomes:
        if (known := self._last_prior) is None or known[0] != key:
            tests = (test for row in self._store.sessions(key) for test in self._store.finished_tests(row))
            outcomes = (tell.outcome(ask.scenario) for ask, tell in tests)
            known = self._last_prior = key, PackedOutcomes.of(self._rigs.space, outcomes)
        return known[1]
