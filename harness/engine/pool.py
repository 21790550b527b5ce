"""Worker processes, here or on a cluster. Each is lent for one session or test, and replaced when it is lost."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, Protocol

from ...scenarios.errors import BackendUnusableError, HairpinError, InputError
from ..process.child import ChildGoneError

log = logging.getLogger(__name__)

WORKER_MODULE = f"{__package__}.worker"
WORKER_GRACE_S = 30.0
_WAIT_FOR_ROOM_S = 60.0
_MOST_STARTS = 2


class Link(Protocol):
    """The way to one worker. Its calls raise `ChildGoneError` once that is lost."""

    def await_start(self) -> None: ...

    def exchange(self, message: Any) -> Any: ...

    def close(self) -> None: ...


class Worker:
    def __init__(self, link: Link, number: int, said: set[str]) -> None:
        self.link, self.number, self._said = link, number, said

    def call(self, *message: Any) -> list[Any]:
        """Every message has one answer. The worker's warnings come with it, and its failure is raised here."""
        warnings, answer = self.link.exchange(message)
        for warning in warnings:
            if warning not in self._said:
                self._said.add(warning)
                log.warning("%s", warning)
        if answer[0] == "failed":
            raise (InputError if answer[1] == InputError.exit_code else BackendUnusableError)(answer[2])
        return list(answer)


class Pool:
    def __init__(self, new_link: Callable[[], Link], opening: dict[str, Any]) -> None:
        self._new_link, self._opening = new_link, opening
        #: What a worker said of its backend when it had opened it.
        self.description: list[Any] = []
        self._changed = threading.Condition()
        self._links: set[Link] = set()
        self._idle: deque[Worker] = deque()
        self._said: set[str] = set()
        self._size = 0
        self._unplaced = self._opening_now = self._alive = 0
        self._failure: HairpinError | None = None
        self._closed = False

    def grow(self, size: int) -> None:
        """Returns when all have opened their backend, but for those that the cluster keeps waiting."""
        with self._changed:
            for number in range(self._size, size):
                self._start(number)
            self._size = max(size, self._size)
            self._await(lambda: self._failure is not None or self._alive >= self._size, lambda: True)
            if self._failure or not self._alive:
                raise self._why_none()
            if self._unplaced:
                log.warning("The cluster is busy: %d of the workers start when it has room.", self._unplaced)

    @contextmanager
    def borrow(self, proven: bool = False) -> Iterator[Worker]:
        """`proven`: one that has just answered, since an idle worker dies with its node unnoticed."""
        worker = self._take()
        while proven:
            try:
                worker.call("ping")
                break
            except ChildGoneError:
                self._drop(worker, replace=True)
                worker = self._take()
        try:
            yield worker
        except BaseException as error:  # in any case, nobody knows where its exchange stands
            if isinstance(error, HairpinError):
                self._failure = error
            self._drop(worker, replace=isinstance(error, ChildGoneError))
            if self._closed:
                raise self._why_none() from None
            raise
        with self._changed:
            self._idle.append(worker)
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            links = list(self._links)
            self._changed.notify_all()
        with ThreadPoolExecutor(len(links) or 1) as threads:
            list(threads.map(lambda link: link.close(), links))

    def _take(self) -> Worker:
        with self._changed:
            self._await(lambda: bool(self._idle), lambda: not self._alive)
            if self._closed or not self._idle:
                raise self._why_none()
            return self._idle.popleft()

    def _await(self, is_done: Callable[[], bool], may_give_up: Callable[[], bool]) -> None:
        """A backend's own time limits end its opening. The wait for room has a limit of its own."""
        deadline = time.monotonic() + _WAIT_FOR_ROOM_S
        while not self._closed and not is_done():
            if self._opening_now or not may_give_up():
                self._changed.wait()
                deadline = time.monotonic() + _WAIT_FOR_ROOM_S
            elif not self._unplaced or not self._changed.wait(deadline - time.monotonic()):
                return

    def _why_none(self) -> HairpinError:
        if self._failure is not None:
            return type(self._failure)(str(self._failure))
        if self._closed:
            return BackendUnusableError("The workers were stopped.")
        return BackendUnusableError(
            f"--ray: the cluster has had no room for a worker for {_WAIT_FOR_ROOM_S:g} s. Check `ray status`."
        )

    def _drop(self, worker: Worker, replace: bool) -> None:
        worker.link.close()
        with self._changed:
            self._links.discard(worker.link)
            self._alive -= 1
            if replace:
                self._start(worker.number)
            self._changed.notify_all()

    def _start(self, number: int, starts: int = 1) -> None:
        if not self._closed:
            worker = Worker(self._new_link(), number, self._said)
            self._links.add(worker.link)
            self._unplaced += 1
            threading.Thread(target=self._open, args=(worker, starts), daemon=True).start()

    def _open(self, worker: Worker, starts: int) -> None:
        with suppress(ChildGoneError):  # the next call says so again
            worker.link.await_start()
        with self._changed:
            self._unplaced, self._opening_now = self._unplaced - 1, self._opening_now + 1
            self._changed.notify_all()
        trouble: ChildGoneError | HairpinError | None = None
        try:
            self.description = worker.call("open", self._opening | {"number": worker.number})[1:]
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
            elif not self._closed:
                self._failure = BackendUnusableError(f"A worker could not start: it {trouble}.")
            self._changed.notify_all()
