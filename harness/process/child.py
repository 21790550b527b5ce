"""Child processes of Hairpin's own: starting one, talking to it, and ending all that it started."""

import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from .channel import CLOSED, Channel
from .watch import Watch

_LIVENESS_CHECK_S = 0.1
_KEEPER = Path(__file__).with_name("reaper.py")
_KEEPER_TIDIES_UP_S = 3.0


class ChildGoneError(Exception):
    """The child ended before it answered. The message says how."""


class ProcessTree:
    """A process with everything that it starts, under a keeper where the system allows one."""

    def __init__(
        self,
        command: Sequence[str],
        directory: Path | None,
        grace_s: float,
        stop_signal: int = 0,
        stderr: int | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._grace_s, self._ended = grace_s, False
        self._ending = threading.Lock()
        keeper = [
            sys.executable,
            "-I",
            "-S",
            str(_KEEPER),
            *map(str, (os.getpid(), int(stop_signal), grace_s)),
        ]
        self.process = subprocess.Popen(
            command if sys.platform == "win32" else [*keeper, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            cwd=directory,
            env=None if environment is None else os.environ | dict(environment),
            start_new_session=True,  # Ctrl-C reaches Hairpin alone, which then stops its children in order
        )

    def end(self) -> None:
        """Send the stop signal, wait out the grace, and kill what is left of this tree, and nothing else."""
        with self._ending:
            if self._ended:  # by now its number may be somebody else's
                return
            # Without a keeper that adopts them, descendants can be found only while their parent lives.
            family = [] if sys.platform == "linux" else self._descendants()
            if sys.platform != "win32":
                self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(self._grace_s + _KEEPER_TIDIES_UP_S)
            for member in [*family, *self._descendants()]:
                with suppress(psutil.Error):
                    member.kill()
            if sys.platform != "win32":
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.wait()
            self._ended = True

    def _descendants(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            if self.process.poll() is None:
                return psutil.Process(self.process.pid).children(recursive=True)
        return []


class Child:
    """Runs `python -m MODULE`, where the module calls `connect_to_parent`."""

    def __init__(
        self, module: str, directory: Path, grace_s: float, environment: Mapping[str, str] | None = None
    ) -> None:
        self._tree = ProcessTree(
            [sys.executable, "-P", "-m", module], directory, grace_s, environment=environment
        )
        self._process = self._tree.process
        assert self._process.stdin and self._process.stdout
        self._channel = Channel(self._process.stdout, self._process.stdin)

    def send(self, message: Any) -> None:
        self._channel.send(message)

    def receive(self, timeout_s: float | None = None) -> Any:
        """The child's next message. Raises `TimeoutError` or `ChildGoneError`."""
        deadline = time.monotonic() + (float("inf") if timeout_s is None else timeout_s)
        was_gone = False
        while (left_s := deadline - time.monotonic()) > 0:
            try:
                message = self._channel.receive(min(left_s, _LIVENESS_CHECK_S))
            except queue.Empty:
                # A process that the child forked can keep the pipe open after the child has died.
                if not was_gone:
                    was_gone = self._process.poll() is not None  # its last words may still come
                    continue
                message = CLOSED
            if message is CLOSED:
                self.close()
                raise ChildGoneError(describe_exit(self._process.returncode))
            return message
        raise TimeoutError

    def exchange(self, message: Any) -> Any:
        self.send(message)
        return self.receive()

    def answer(self, watch: Watch) -> Any:
        """The child's next message, within the watch's limits."""
        while True:
            with suppress(TimeoutError):
                return self.receive(2 * _LIVENESS_CHECK_S)
            watch.check()

    def close(self) -> None:
        """Ask the child to leave, then end whatever is left of it."""
        self._channel.hang_up()
        self._tree.end()
        self._channel.close()


def describe_exit(code: int) -> str:
    if code < 0:
        with suppress(ValueError):
            return f"was killed by {signal.Signals(-code).name}"
    return f"ended with exit code {code}"
