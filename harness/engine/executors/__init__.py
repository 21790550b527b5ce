"""Where tests run: in this process, in child processes, or on a Ray cluster."""

import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Self

from msgspec import Struct

from ....scenarios.plugin import ClockKind, Run
from ....scenarios.space import Space
from ....scenarios.variables import Scenario, Value


class Order(Struct):
    scenario: Scenario
    seed: int
    traced: bool = False


class Executor(ABC):
    """Some rigs with the same backend. It knows nothing of retries, budgets or who wants the tests."""

    # As the backend says once it is open:
    space: Space
    clock: ClockKind | None
    fixed: dict[str, Value]
    batch_size: int

    def __init__(self, count: int) -> None:
        self.count, self.is_closed = count, False
        self._queues: dict[int, queue.SimpleQueue[Callable[[], None] | None]] = {}

    @property
    def is_instant(self) -> bool:
        """Simulated, and so quick that one backend can stand for all the rigs."""
        return self.clock == "simulated" and self.batch_size > 1

    @property
    def is_inline(self) -> bool:
        return self.count == 1 or self.is_instant

    @abstractmethod
    def run(self, rig: int, orders: Sequence[Order]) -> list[Run]:
        """One checked run of each. Raises `WorkerLostError` where the rig's process is lost with them."""

    def submit(self, rig: int, work: Callable[[], None]) -> None:
        """At once where threads would gain nothing, or else in the rig's own thread."""
        if self.is_inline:
            work()
            return
        if rig not in self._queues:
            self._queues[rig] = queue.SimpleQueue()
            threading.Thread(target=self._serve, args=(self._queues[rig],), daemon=True).start()
        self._queues[rig].put(work)

    def close(self) -> None:
        """Also ends the runs in flight."""
        self.is_closed = True
        for waiting in self._queues.values():
            waiting.put(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _serve(self, waiting: queue.SimpleQueue[Callable[[], None] | None]) -> None:
        while (work := waiting.get()) is not None and not self.is_closed:
            work()


def close_together(closers: Sequence[Callable[[], None]]) -> None:
    """Each may wait out a grace of its own."""
    threads = [threading.Thread(target=close) for close in closers]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
