"""The rigs that a session's tests run on."""

import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from types import TracebackType
from typing import Any, Protocol, Self

from ...scenarios.errors import HairpinError
from ...scenarios.plugin import Backend, ClockKind
from ...scenarios.sources.toml import space_to_dict
from ...scenarios.space import Space
from ...scenarios.variables import Value
from ..process.child import Child
from ..store.log import Ask
from .attempts import Attempt, attempt
from .plan import Plan
from .pool import WORKER_GRACE_S, WORKER_MODULE, Pool
from .rehearsal import RehearsalRig

OnFinish = Callable[[Ask, Attempt | BaseException], None]


class _Closable(Protocol):
    def close(self) -> None: ...


class Rigs(ABC):
    """Each of several rigs has a thread, unless one backend stands for all."""

    space: Space
    clock: ClockKind | None
    fixed: dict[str, Value]
    #: Simulated, and so quick that running its tests side by side would gain nothing.
    is_instant: bool
    #: For how many workers a cluster has room. None on this machine.
    room: int | None = None

    def __init__(self, plan: Plan, count: int, first_number: int, folder: Path) -> None:
        self.count = count
        self._plan, self._first_number, self._folder = plan, first_number, folder
        self._closed = False
        self._held: list[_Closable] = []
        self._rehearsals: dict[str, RehearsalRig] = {}
        self._queues: list[queue.SimpleQueue[tuple[Ask, OnFinish] | None]] = []

    @abstractmethod
    def attempt(self, ask: Ask) -> Attempt:
        """Run a test on its rig, and wait for it."""

    @abstractmethod
    def workers(self, count: int) -> Pool:
        """Processes that run whole sessions, each with a rig of its own, in place of these rigs."""

    def rehearsal_for(self, generator: str) -> RehearsalRig | None:
        """Opened at the first call, and shared by the generators that name the same backend."""
        if (rig := self._plan.rehearsal_for(generator)) is None:
            return None
        if (key := rig.model_dump_json()) not in self._rehearsals:
            self._rehearsals[key] = RehearsalRig(rig, self.space, self._first_number)
            self._held.append(self._rehearsals[key])
        return self._rehearsals[key]

    def start(self, ask: Ask, on_finish: OnFinish) -> None:
        """Run a test on its rig. `on_finish` may be called at once, or later from another thread."""
        if self.is_instant or self.count == 1:
            result: Attempt | HairpinError
            try:
                result = self.attempt(ask)
            except HairpinError as error:
                result = error
            on_finish(ask, result)
            return
        while len(self._queues) < self.count:
            self._queues.append(queue.SimpleQueue())
            threading.Thread(target=self._serve, args=(self._queues[-1],), daemon=True).start()
        self._queues[ask.rig % self.count].put((ask, on_finish))

    def close(self) -> None:
        self._closed = True
        for waiting in self._queues:
            waiting.put(None)
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    def _release(self) -> None:
        closers = [threading.Thread(target=held.close) for held in self._held]
        self._held, self._rehearsals = [], {}
        for closer in closers:
            closer.start()
        for closer in closers:
            closer.join()

    def _opening(self, parcel: dict[str, Any] | None = None) -> dict[str, Any]:
        """A worker's first message."""
        shared = next(folder for folder in self._folder.parents if folder.is_dir())
        places = {"folder": str(self._folder), "home": str(shared)}
        return {
            "version": version("hairpin"),
            "plan": self._plan.model_dump(mode="json"),
            "parcel": parcel,
        } | places

    def _serve(self, waiting: queue.SimpleQueue[tuple[Ask, OnFinish] | None]) -> None:
        while (order := waiting.get()) is not None and not self._closed:
            ask, on_finish = order
            result: Attempt | BaseException
            try:
                result = self.attempt(ask)
            except BaseException as error:
                result = error
            # A run that was cut short by closing its rig is unfinished, not an error.
            if not self._closed:
                on_finish(ask, result)


class LocalRigs(Rigs):
    """Backends in this process."""

    def __init__(self, plan: Plan, count: int, first_number: int, folder: Path) -> None:
        super().__init__(plan, count, first_number, folder)
        self._backends: list[Backend] = []
        first = self._open(plan.load_space())
        self.space, self.clock, self.fixed = first.space, first.clock, first.fixed
        self.is_instant = first.clock == "simulated" and first.batch_size > 1
        try:
            while len(self._backends) < count and not self.is_instant:
                self._open(plan.load_space())
        except BaseException:
            self.close()
            raise

    def attempt(self, ask: Ask) -> Attempt:
        backend = self._backends[ask.rig % len(self._backends)]
        return attempt(
            backend, ask.scenario, ask.seed, self._plan.rig.retries, abandoned=lambda: self._closed
        )

    def workers(self, count: int) -> Pool:
        self._release()  # the workers open their own
        directory = Path.cwd()
        pool = Pool(lambda: _LocalLink(WORKER_MODULE, directory, WORKER_GRACE_S), self._opening())
        self._held.append(pool)
        pool.grow(count)
        return pool

    def to_json(self) -> list[Any]:
        """What the writer must know of a backend that only its workers can open."""
        pool = None if self.space.pool is None else self.space.pool.tolist()
        return [space_to_dict(self.space), pool, self.clock, self.fixed, self.is_instant]

    def _open(self, space: Space) -> Backend:
        backend = self._plan.rig.open(space, self._first_number + len(self._backends), self._folder)
        self._backends.append(backend)
        self._held.append(backend)
        return backend


class _LocalLink(Child):
    def await_start(self) -> None:
        """This machine always has room."""
