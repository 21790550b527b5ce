"""All the sessions of an output folder: entering them in the store, and running those that are unfinished."""

import logging
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from importlib.metadata import version
from platform import python_version

from ...scenarios.backend import ClockKind
from ...scenarios.outcome import Outcome
from ...scenarios.space import Space
from ..budget import counted, format_duration
from .job import Job, number_base
from .log import Ask, SessionKey, Tell
from .plan import Plan
from .progress import Progress
from .rigs import Rigs
from .store import SessionRow, Store
from .workers import Assignment, Workers

log = logging.getLogger(__name__)

GIVEN_PRIOR = SessionKey("prior", "given", 1)
NO_SEED = -1
_MOST_WORKERS_UNASKED = 8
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
    for position, outcome in enumerate(outcomes, start=1):
        seed = seeds[position - 1] if seeds else NO_SEED
        journal.asked([Ask(position, outcome.scenario, seed, role="prior")])
        journal.told(Tell(position, space.status(outcome), dict(outcome.measures), outcome.duration_s))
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
    def __init__(self, store: Store, plan: Plan, rigs: Rigs) -> None:
        self._store, self._plan, self._rigs = store, plan, rigs
        tests = [row for row in store.sessions() if row.key.role == "test"]
        self._unfinished = [row for row in tests if row.ending is None]
        self._progress = Progress(len(tests), len(tests) - len(self._unfinished))
        self._workers: Workers | None = None

    def run(self, workers: int | None, show_progress: bool) -> None:
        """Generators take turns, repetition by repetition, so that a comparison cut short is still fair."""
        count = worker_count(workers, self._rigs.clock, len(self._unfinished))
        clock = self._rigs.clock or self._store.clock()
        if notice := time_in_all(self._plan, clock, [row.elapsed_s for row in self._unfinished], count):
            log.info(notice)
        with ExitStack() as stack:
            if count > 1:
                self._rigs.close()  # the workers open their own
                self._workers = stack.enter_context(closing(Workers(self._plan, count, self._rigs.folder)))
            if show_progress:
                stack.enter_context(self._progress.shown())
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
        if self._workers:
            self._workers.run(self._assignments(sessions))
            return
        for job, journal in self._assignments(sessions):
            job.run(self._plan, self._rigs, journal)

    def _assignments(self, sessions: Sequence[SessionRow]) -> Iterator[Assignment]:
        rows = {row.key: row for row in self._store.sessions()}
        for session in sessions:
            prior, rehearsed = [], []
            if session.key.role == "test" and (aside := rows.get(session.key.rehearsal)):
                rehearsed = self._store.log(aside).outcomes()
            if session.key.role == "test" and (source := rows.get(self._prior_key(session.key))):
                prior = [outcome for outcome in self._store.log(source).outcomes() if outcome.error is None]
            past = self._store.log(session)
            past.clock = past.clock or self._store.clock()
            job = Job(session.key, prior, past, rehearsed)
            journal = self._store.journal(session.key)
            yield job, self._progress.watch(journal, session.key, job.budget(self._plan), past)
