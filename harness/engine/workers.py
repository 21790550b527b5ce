"""Sessions side by side, each in a worker process that sends its log here to be stored."""

import logging
import queue
import threading
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from ...scenarios.errors import BackendUnusableError
from ..process.child import ChildGoneError
from ..store.log import Ask, Journal, SessionKey, Tell
from .job import Job
from .pool import Pool, Worker

log = logging.getLogger(__name__)

#: A session as the store has it at this moment, and where its log goes.
Assign = Callable[[SessionKey], tuple[Job, Journal]]


def run_sessions(pool: Pool, count: int, sessions: Sequence[SessionKey], assign: Assign) -> None:
    """Each worker takes the next session as soon as it is free. After a failure none is begun."""
    waiting = deque(sessions)
    turn = threading.Lock()
    failures: list[BaseException] = []
    finished: queue.SimpleQueue[None] = queue.SimpleQueue()

    def take() -> SessionKey | None:
        with turn:
            return waiting.popleft() if waiting and not failures else None

    def serve() -> None:
        try:
            while (key := take()) is not None:
                _see_through(pool, key, assign)
        except BaseException as error:
            failures.append(error)
        finished.put(None)

    for _ in range(count):
        threading.Thread(target=serve, daemon=True).start()
    for _ in range(count):
        finished.get()
    if failures:
        raise failures[0]


def _see_through(pool: Pool, key: SessionKey, assign: Assign) -> None:
    """A lost worker's session resumes on another. A test that loses two workers is an error."""
    losses: Counter[tuple[int, int]] = Counter()
    name, cause = f"{key.generator}, repetition {key.repetition}", None
    while True:
        job, journal = assign(key)
        if cause is not None:
            place, unfinished = (len(job.past.asks), len(job.past.tells)), job.past.unfinished()
            losses[place] += 1
            if losses[place] > (2 if unfinished else 1):
                raise BackendUnusableError(f"The worker that ran {name} {cause}, and so was the one before.")
            if losses[place] == 2:
                job = replace(job, given_up={ask.position: f"its worker {cause}" for ask in unfinished})
            log.warning("The worker that ran %s %s. The session goes on with another.", name, cause)
        try:
            with pool.borrow(proven=cause is not None) as worker:
                _relay(worker, job, journal)
        except ChildGoneError as gone:
            cause = str(gone)
        else:
            return


def _relay(worker: Worker, job: Job, journal: Journal) -> None:
    kind, *fields = worker.call("session", job.to_json())
    while kind != "ended":
        if kind == "asked":
            journal.asked([*map(Ask._make, fields[0])])
        elif kind == "told":
            journal.told(Tell._make(fields[0]))
        elif kind == "rehearsed":
            journal.rehearsed([*map(Ask._make, fields[0])], [*map(Tell._make, fields[1])])
        else:
            journal.timed(*fields)
        kind, *fields = worker.call("stored")
    journal.ended(*fields)
