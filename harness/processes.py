"""Child processes of Hairpin's own: starting one, talking to it, and ending all that it started."""

import os
import queue
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from .channel import CLOSED, Channel

_LIVENESS_CHECK_S = 0.25


class ChildGoneError(Exception):
    """The child ended before it answered. The message says how."""


class Child:
    """Runs `python -m MODULE`, where the module calls `connect_to_parent`."""

    def __init__(self, module: str, directory: Path, grace_s: float) -> None:
        self._grace_s = grace_s
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=directory,
            start_new_session=True,  # Ctrl-C reaches Hairpin alone, which then stops its children in order
        )
        assert self._process.stdin and self._process.stdout
        self._channel = Channel(self._process.stdout, self._process.stdin)

    def send(self, message: Any) -> None:
        self._channel.send(message)

    def receive(self, timeout_s: float | None = None) -> Any:
        """The child's next message. Raises `TimeoutError` or `ChildGoneError`."""
        deadline = time.monotonic() + (float("inf") if timeout_s is None else timeout_s)
        while (left_s := deadline - time.monotonic()) > 0:
            # A process that the child forked can keep the pipe open after the child has died.
            was_gone = self._process.poll() is not None
            try:
                message = self._channel.receive(min(left_s, _LIVENESS_CHECK_S))
            except queue.Empty:
                if not was_gone:
                    continue
                message = CLOSED
            if message is CLOSED:
                self.close()
                raise ChildGoneError(describe_exit(self._process.returncode))
            return message
        raise TimeoutError

    def close(self) -> None:
        """Ask the child to leave, then end whatever is left of it."""
        family = descendants(self._process)
        self._channel.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(self._grace_s)
        end_process_tree(self._process, family)


def descendants(process: subprocess.Popen[bytes]) -> list[psutil.Process]:
    if process.poll() is not None:
        return []
    try:
        return psutil.Process(process.pid).children(recursive=True)
    except psutil.Error:
        return []


def end_process_tree(process: subprocess.Popen[bytes], known: list[psutil.Process] | None = None) -> None:
    """Kill a process that leads its own session, with its descendants, and nothing else."""
    for member in [*(known or ()), *descendants(process)]:
        with suppress(psutil.Error):
            member.kill()
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()


def describe_exit(code: int) -> str:
    if code < 0:
        with suppress(ValueError):
            return f"was killed by {signal.Signals(-code).name}"
    return f"ended with exit code {code}"
