"""Worker processes, each with a backend. One is lent for a test or a whole session, and replaced when it is lost."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol

from msgspec.structs import replace

from ....scenarios.errors import BackendUnusableError, HairpinError, InputError
from ....scenarios.plugin import Run
from ....scenarios.sources.toml import space_from_dict
from ...process.child import Child, ChildGoneError
from ...store.log import Journal
from ..attempt import WorkerLostError
from ..plan import Plan
from . import Executor, Order, close_together
from .messages import (
    Assignment,
    Failed,
    Logged,
    Open,
    Opened,
    Ready,
    Reply,
    Request,
    RunTests,
    decode,
    encode,
)
from .shipping import Parcel

log = logging.getLogger(__name__)

WORKER_MODULE = "hairpin.harness.engine.worker"
WORKER_GRACE_S = 30.0
_WAIT_FOR_ROOM_S = 60.0
_MOST_STARTS = 2


class Link(Protocol):
    """The way to one worker. Its calls raise `ChildGoneError` once that is lost."""

    def await_start(self) -> None: ...

    def exchange(self, message: Any) -> Any: ...

    def close(self) -> None: ...


class _LocalLink(Child):
    def await_start(self) -> None:
        """This machine always has room."""


class _Worker:
    def __init__(self, link: Link, number: int, said: set[str]) -> None:
        self.link, self.number, self._said = link, number, said
        self.losses_survived = 0

    def call(self, request: Request) -> Any:
        """The worker's warnings come with its reply, and its failure is raised here."""
        reply: Reply = decode(self.link.exchange(encode(request)), Reply)
        for warning in reply.warnings:
            if warning not in self._said:
                self._said.add(warning)
                log.warning("%s", warning)
        if isinstance(failure := reply.content, Failed):
            raise (InputError if failure.exit_code == InputError.exit_code else BackendUnusableError)(
                failure.message
            )
        return reply.content


class ProcessExecutor(Executor):
    """Work goes to whichever worker is free, so that the others make up for one that is lost. `grow` starts them."""

    def __init__(self, plan: Plan, logs: Path | None, parcel: Parcel | None = None) -> None:
        super().__init__(plan.rigs)
        shared = str(next(folder for folder in logs.parents if folder.is_dir())) if logs else None
        self._opening = Open(
            version("hairpin"), plan.model_dump(mode="json"), str(logs) if logs else None, shared, parcel
        )
        self._directory = Path.cwd()
        self._changed = threading.Condition()
        self._links: set[Link] = set()
        self._idle: deque[_Worker] = deque()
        self._said: set[str] = set()
        self._size = self._losses = 0
        self._unplaced = self._opening_now = self._alive = 0
        self._failure: HairpinError | None = None

    def new_link(self) -> Link:
        return _LocalLink(WORKER_MODULE, self._directory, WORKER_GRACE_S)

    def grow(self, size: int) -> None:
        """Returns when all have opened their backend, but for those that a cluster keeps waiting."""
        with self._changed:
            for number in range(self._size, size):
                self._start(number)
            self._size = max(size, self._size)
            self._await(lambda: self._failure is not None or self._alive >= self._size, lambda: True)
            if self._failure or not self._alive:
                raise self._why_none()
            if self._unplaced:
                log.warning("The cluster is busy: %d of the workers start when it has room.", self._unplaced)

    def run(self, rig: int, orders: Sequence[Order]) -> list[Run]:
        with self._borrow() as worker:
            return list(worker.call(RunTests(list(orders))).runs)

    def search(self, assignment: Assignment, journal: Journal) -> None:
        """A whole session, so that generators choose side by side. Its log is written here."""
        with self._borrow() as worker:
            reply = worker.call(assignment)
            while isinstance(reply, Logged):
                journal(reply.key, reply.entry)
                reply = worker.call(Ready())

    def close(self) -> None:
        with self._changed:
            super().close()
            links = list(self._links)
            self._changed.notify_all()
        close_together([link.close for link in links])

    @contextmanager
    def _borrow(self) -> Iterator[_Worker]:
        worker = self._take()
        # An idle worker dies with its node unnoticed, and that must not be held against the next test.
        while worker.losses_survived < (losses := self._losses):
            try:
                worker.call(Ready())
                worker.losses_survived = losses
            except ChildGoneError:
                self._drop(worker, lost=True)
                worker = self._take()
        try:
            yield worker
        except BaseException as error:  # in any case, nobody knows where its exchange stands
            if isinstance(error, HairpinError):
                self._failure = error
            self._drop(worker, lost=isinstance(error, ChildGoneError))
            if self.is_closed:
                raise self._why_none() from None
            if isinstance(error, ChildGoneError):
                log.warning("A worker %s. Another takes over.", error)
                raise WorkerLostError(str(error)) from None
            raise
        with self._changed:
            self._idle.append(worker)
            self._changed.notify_all()

    def _take(self) -> _Worker:
        with self._changed:
            self._await(lambda: bool(self._idle), lambda: not self._alive)
            if self.is_closed or not self._idle:
                raise self._why_none()
            return self._idle.popleft()

    def _await(self, is_done: Callable[[], bool], may_give_up: Callable[[], bool]) -> None:
        """A backend's own time limits end its opening. The wait for room has a limit of its own."""
        deadline = time.monotonic() + _WAIT_FOR_ROOM_S
        while not self.is_closed and not is_done():
            if self._opening_now or not may_give_up():
                self._changed.wait()
                deadline = time.monotonic() + _WAIT_FOR_ROOM_S
            elif not self._unplaced or not self._changed.wait(deadline - time.monotonic()):
                return

    def _why_none(self) -> HairpinError:
        if self._failure is not None:
            return type(self._failure)(str(self._failure))
        if self.is_closed:
            return BackendUnusableError("The workers were stopped.")
        return BackendUnusableError(
            f"--ray: the cluster has had no room for a worker for {_WAIT_FOR_ROOM_S:g} s. Check `ray status`."
        )

    def _drop(self, worker: _Worker, lost: bool) -> None:
        worker.link.close()
        with self._changed:
            self._links.discard(worker.link)
            self._alive -= 1
            if lost:
                self._losses += 1
                self._start(worker.number)
            self._changed.notify_all()

    def _start(self, number: int, starts: int = 1) -> None:
        if not self.is_closed:
            worker = _Worker(self.new_link(), number, self._said)
            self._links.add(worker.link)
            self._unplaced += 1
            threading.Thread(target=self._open, args=(worker, starts), daemon=True).start()

    def _open(self, worker: _Worker, starts: int) -> None:
        with suppress(ChildGoneError):  # the next call says so again
            worker.link.await_start()
        with self._changed:
            self._unplaced, self._opening_now = self._unplaced - 1, self._opening_now + 1
            self._changed.notify_all()
        trouble: ChildGoneError | HairpinError | None = None
        try:
            self._describe(worker.call(replace(self._opening, rig=worker.number)))
        except (ChildGoneError, HairpinError) as error:
            trouble = error
            worker.link.close()
        with self._changed:
            self._opening_now -= 1
            if trouble is None:
                self._alive += 1
                self._idle.append(worker)
            elif isinstance(trouble, HairpinError):
                self._failure = trouble
            elif starts < _MOST_STARTS:
                self._start(worker.number, starts + 1)
            elif not self.is_closed:
                self._failure = BackendUnusableError(f"A worker could not start: it {trouble}.")
            self._changed.notify_all()

    def _describe(self, opened: Opened) -> None:
        space = space_from_dict(opened.space, "a worker's space")
        self.space = space if opened.pool is None else space.with_pool(opened.pool)
        self.clock, self.fixed, self.batch_size = opened.clock, opened.fixed, opened.batch_size
