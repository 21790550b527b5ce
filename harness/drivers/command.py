"""`--driver command:`: a whole stack in a process of its own, which reaches the simulator by itself."""

import signal
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..process.child import Program
from ..process.watch import SpoiltRunError, Watch

_GRACE_S = 5.0


class StackFailedError(Exception):
    """The system under test crashed or hung. `signature` says where, unless the fault is the set-up's."""

    def __init__(self, message: str, signature: str | None = None) -> None:
        super().__init__(message)
        self.signature = signature


class Stack:
    """A frame lasts `frame_s` on the wall clock. Without that it lasts until the stack is done with it."""

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], log: Path, frame_s: float | None
    ) -> None:
        self._program = Program(
            command, environment=environment, log=log, stop_signal=signal.SIGINT, grace_s=_GRACE_S
        )
        self._frame_s, self._due = frame_s, time.monotonic()

    def await_frame(self, frame: int, limit_s: float) -> None:
        program = self._program
        if self._frame_s is None:
            program.write(b"%d\n" % frame)
            answer = b"done %d\n" % frame
            try:
                Watch(limit_s).until(lambda: answer in program.stdout.tail or program.ended, program.news)
            except SpoiltRunError:
                raise StackFailedError(f"the stack gave no answer for {limit_s:g} s") from None
        else:
            self._due = max(self._due + self._frame_s, time.monotonic())
            time.sleep(max(self._due - time.monotonic(), 0))
        if program.ended:
            raise StackFailedError(f"the stack {program.obituary()}")

    def close(self) -> None:
        self._program.stop()
