"""`--driver command:`: a whole stack in a process of its own, which reaches the simulator by itself."""

import re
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
    """A frame lasts `frame_s` on the wall clock. In lockstep, once the stack is ready, it lasts until that is done."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        log: Path,
        frame_s: float,
        lockstep: bool,
    ) -> None:
        self._program = Program(
            command, environment=environment, log=log, stop_signal=signal.SIGINT, grace_s=_GRACE_S
        )
        self._frame_s, self._due, self._lockstep = frame_s, time.monotonic(), lockstep
        self.in_step = False

    def await_frame(self, frame: int, limit_s: float) -> None:
        program = self._program
        if self.in_step:
            answer, unread = b"done %d\n" % frame, self.printed
            program.write(b"%d\n" % frame)
            try:
                Watch(limit_s).until(lambda: answer in self._since(unread) or program.ended, program.news)
            except SpoiltRunError:
                raise StackFailedError(f"the stack gave no answer for {limit_s:g} s") from None
        else:
            self._due = max(self._due + self._frame_s, time.monotonic())
            time.sleep(max(self._due - time.monotonic(), 0))
            self.in_step = self._lockstep and self.has_said(b"ready")
        if program.ended:
            raise StackFailedError(f"the stack {program.obituary()}")

    @property
    def printed(self) -> int:
        return self._program.stdout.size

    def has_said(self, line: bytes, since: int = 0) -> bool:
        """As a line of its own, so that "not ready" is not "ready"."""
        return re.search(rb"\n%s\r?\n" % line, b"\n" + self._since(since)) is not None

    def _since(self, printed: int) -> bytes:
        fresh, tail = self.printed - printed, self._program.stdout.tail
        return tail[max(len(tail) - fresh, 0) :]

    def close(self) -> None:
        self._program.stop()
