"""A user's driver in a process of its own: so that it may have another interpreter, or crash without the rig."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...scenarios.errors import InputError
from ..plugins.crashes import signature_at, signature_of_hang
from ..process.child import Child, ChildGoneError
from ..simulator.observation import Observation
from . import host
from .command import StackFailedError
from .function import BAD_ANSWER, BadAnswerError

_LOAD_LIMIT_S = 300.0


class HostedDriver:
    """One process serves run after run. After it hangs or dies, the next run starts another."""

    def __init__(self, reference: str, python: str | None = None, limit_s: float | None = None) -> None:
        """`limit_s` is for one step of `driving`."""
        self.reference, self._python, self._limit_s = reference, python, limit_s
        self._directory = Path.cwd()
        self._child: Child | None = None

    def check(self) -> None:
        """Load it now, so that a mistake shows before any test."""
        try:
            self.begin(0, _LOAD_LIMIT_S)
        except StackFailedError as failed:
            self.close()
            raise InputError(f"--driver: {failed}") from None

    def begin(self, seed: int, limit_s: float, note_line: bool = True) -> None:
        if self._child is None:
            self._child = Child(host.__name__, self._directory, host.GRACE_S, None, self._python, True)
        try:
            self.ask([self.reference, seed, note_line], limit_s)
        except StackFailedError as failed:
            raise StackFailedError(str(failed)) from None  # before it has seen a scenario, it is no finding

    def ask(self, message: Any, limit_s: float | None) -> Any:
        """The controls for the fields of an observation."""
        if (child := self._child) is None:
            raise StackFailedError("the driver was stopped")
        child.send(message)
        try:
            answer = child.receive(limit_s)
        except TimeoutError:
            signature = signature_of_hang(child.sample_stacks())
            self.close()
            raise StackFailedError(f"the driver gave no answer for {limit_s:g} s", signature) from None
        except ChildGoneError as gone:
            signature = signature_at(gone.ending, gone.stack) if self._child else ""
            self._child = None
            raise StackFailedError(f"the driver's process {gone}", signature) from None
        if isinstance(answer, dict):
            raise StackFailedError(answer["error"], answer["crash"])
        return answer

    @contextmanager
    def driving(self, seed: int, note_line: bool = True) -> Iterator[Callable[[Observation], Any]]:
        """As `PlainDriver.driving`."""
        self.begin(seed, _LOAD_LIMIT_S, note_line)
        try:
            yield lambda seen: self.ask(seen._asdict() | {"path": seen.path.tolist()}, self._limit_s)
        except StackFailedError as failed:
            if failed.signature == BAD_ANSWER:
                raise BadAnswerError(str(failed)) from None
            raise

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.close()
