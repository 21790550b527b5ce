"""The rigs that a session's tests run on."""

import queue
import threading
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Self

from ...scenarios.backend import Backend
from .attempts import Attempt, attempt
from .log import Ask
from .plan import Plan
from .rehearsal import RehearsalRig

OnFinish = Callable[[Ask, Attempt | BaseException], None]


class Rigs:
    """Each rig has a backend and a thread. A simulated clock needs neither: one backend stands for all."""

    def __init__(self, plan: Plan, count: int = 1, first_number: int = 0, folder: Path | None = None) -> None:
        rig, space = plan.rig, plan.load_space()
        self._plan, self._first_number = plan, first_number
        self._rehearsals: dict[str, RehearsalRig] = {}
        self.count, self.folder = count, folder
        self._retries = rig.retries
        self._closed = False
        self._backends = [rig.open(space, first_number, folder)]
        self._queues: list[queue.SimpleQueue[tuple[Ask, OnFinish] | None]] = []
        self.space, self.clock = self._backends[0].space, self._backends[0].clock
        self.fixed = self._backends[0].fixed
        if self.clock == "simulated":
            return
        try:
            for number in range(1, count):
                self._backends.append(rig.open(space, first_number + number, folder))
        except BaseException:
            self.close()
            raise
        for backend in self._backends:
            self._queues.append(queue.SimpleQueue())
            threading.Thread(target=self._serve, args=(backend, self._queues[-1]), daemon=True).start()

    def rehearsal_for(self, generator: str) -> RehearsalRig | None:
        """Opened at the first call, and shared by the generators that name the same backend."""
        if (rig := self._plan.rehearsal_for(generator)) is None:
            return None
        if (key := rig.model_dump_json()) not in self._rehearsals:
            self._rehearsals[key] = RehearsalRig(rig, self.space, self._first_number)
        return self._rehearsals[key]

    def start(self, ask: Ask, on_finish: OnFinish) -> None:
        """Run a test on its rig. `on_finish` may be called at once, or later from another thread."""
        if self._queues:
            self._queues[ask.rig % self.count].put((ask, on_finish))
        else:
            on_finish(ask, attempt(self._backends[0], ask.scenario, ask.seed, self._retries))

    def close(self) -> None:
        self._closed = True
        for waiting in self._queues:
            waiting.put(None)
        held: list[Backend | RehearsalRig] = [*self._backends, *self._rehearsals.values()]
        closers = [threading.Thread(target=backend.close) for backend in held]
        self._backends, self._rehearsals = [], {}
        for closer in closers:
            closer.start()
        for closer in closers:
            closer.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    def _serve(self, backend: Backend, waiting: queue.SimpleQueue[tuple[Ask, OnFinish] | None]) -> None:
        while (order := waiting.get()) is not None and not self._closed:
            ask, on_finish = order
            result: Attempt | BaseException
            try:
                result = attempt(
                    backend, ask.scenario, ask.seed, self._retries, abandoned=lambda: self._closed
                )
            except BaseException as error:
                result = error
            # A run that was cut short by closing its rig is unfinished, not an error.
            if not self._closed:
                on_finish(ask, result)
