"""Sessions side by side, each in a worker process."""

import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ...scenarios.errors import BackendUnusableError, InputError
from ..processes import Child, ChildGoneError
from . import worker
from .job import Job
from .log import Ask, Journal, Tell
from .plan import Plan

Assignment = tuple[Job, Journal]


class Workers:
    def __init__(self, plan: Plan, count: int, folder: Path | None) -> None:
        self._children = [Child(worker.__name__, Path.cwd(), worker.GRACE_S) for _ in range(count)]
        for number, child in enumerate(self._children):
            child.send([plan.model_dump(mode="json"), number, folder and str(folder)])

    def run(self, assignments: Iterator[Assignment]) -> None:
        """Each worker takes the next session as soon as it is free. After a failure none is begun."""
        turn = threading.Lock()
        failures: list[BaseException] = []
        finished: queue.SimpleQueue[None] = queue.SimpleQueue()

        def take() -> Assignment | None:
            with turn:
                return None if failures else next(assignments, None)

        def serve(child: Child) -> None:
            try:
                _serve(child, take)
            except BaseException as error:
                failures.append(error)
            finished.put(None)

        for child in self._children:
            threading.Thread(target=serve, args=(child,), daemon=True).start()
        for _ in self._children:
            finished.get()
        if failures:
            raise failures[0]

    def close(self) -> None:
        with ThreadPoolExecutor(len(self._children)) as pool:
            list(pool.map(Child.close, self._children))


def _serve(child: Child, take: Callable[[], Assignment | None]) -> None:
    while (assignment := take()) is not None:
        job, journal = assignment
        child.send(job.to_json())
        try:
            while _relay(child, journal):
                pass
        except ChildGoneError as gone:
            session = f"{job.key.generator}, repetition {job.key.repetition}"
            raise BackendUnusableError(f"The worker that ran {session} {gone}.") from None


def _relay(child: Child, journal: Journal) -> bool:
    """Write down the worker's next entry, and say whether its session goes on."""
    kind, *fields = child.receive()
    if kind == "failed":
        raise (InputError if fields[0] == InputError.exit_code else BackendUnusableError)(fields[1])
    if kind == "asked":
        journal.asked([Ask._make(ask) for ask in fields[0]])
    elif kind == "told":
        journal.told(Tell._make(fields[0]))
    elif kind == "rehearsed":
        journal.rehearsed([*map(Ask._make, fields[0])], [*map(Tell._make, fields[1])])
    elif kind == "timed":
        journal.timed(*fields)
    else:
        journal.ended(*fields)
    child.send(None)
    return kind != "ended"
