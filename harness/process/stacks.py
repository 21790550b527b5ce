"""Where a Python child was when it died or hung. `faulthandler` tells, also while compiled code holds the GIL."""

from __future__ import annotations

import faulthandler
import os
import re
import signal
import tempfile
import time
from contextlib import suppress

_FILE = "HAIRPIN_STACKS"
_ASK = signal.SIGRTMIN + 7  # no library is known to use it
_SAMPLES, _SAMPLE_EVERY_S, _LONGEST_SAMPLING_S = 25, 0.007, 2.0
_HEADING = re.compile(r"^(?:Stack|Current thread \w+|Thread \w+).*\(most recent call first\):$", re.MULTILINE)
_FRAME = re.compile(r'^\s*File "(.*)", line (\d+)', re.MULTILINE)


class StackDumps:
    """The parent's end. A stack is a list of (file, line), with the innermost call last."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it has no name, so no kill leaves it behind)
        self.environment = {_FILE: f"/proc/{os.getpid()}/fd/{self._file.fileno()}"}

    def at_death(self) -> list[tuple[str, int]]:
        return stack_at_death(self._text())

    def sample(self) -> list[list[tuple[str, int]]]:
        """Of a child that is still alive."""
        with suppress(OSError, ValueError):
            pid = int(self._text().partition("\n")[0])
            deadline = time.monotonic() + _LONGEST_SAMPLING_S
            # On a busy machine, several signals may reach the child as one.
            while len(self._of_main_thread()) < _SAMPLES and time.monotonic() < deadline:
                os.kill(pid, _ASK)
                time.sleep(_SAMPLE_EVERY_S)
        return self._of_main_thread()

    def close(self) -> None:
        self._file.close()

    def _of_main_thread(self) -> list[list[tuple[str, int]]]:
        """A signal may reach any thread, and the last dump may be half written."""
        stacks = [frames_in(dump)[::-1] for dump in _HEADING.split(self._text())[1:-1]]
        return [stack for stack in stacks if stack and not stack[0][0].endswith("/threading.py")]

    def _text(self) -> str:
        with suppress(ValueError):  # another thread has closed it
            self._file.seek(0)
            return self._file.read().decode(errors="replace")
        return ""


def dump_stacks() -> None:
    """The child's end, if its parent has asked for it."""
    if path := os.environ.pop(_FILE, None):
        with suppress(OSError):  # an interpreter in a container sees no such file
            dumps = os.open(path, os.O_WRONLY | os.O_APPEND)
            faulthandler.enable(dumps, all_threads=False)
            faulthandler.register(_ASK, dumps, all_threads=False)
            os.write(dumps, b"%d\n" % os.getpid())


def stack_at_death(text: str) -> list[tuple[str, int]]:
    report = text.rpartition("Fatal Python error")[2] if "Fatal Python error" in text else ""
    dumps = _HEADING.split(report[max(report.find("Current thread"), 0) :])
    return frames_in(dumps[1])[::-1] if len(dumps) > 1 else []


def frames_in(text: str) -> list[tuple[str, int]]:
    return [(file, int(line)) for file, line in _FRAME.findall(text)]
