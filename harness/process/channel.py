"""JSON messages between Hairpin and a child process of its own, one per line.

Children import this first, in any interpreter, so it imports nothing heavy.
"""

from __future__ import annotations

import json
import os
import queue
import select
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import lru_cache
from typing import IO, Any, Callable

from .stacks import dump_stacks

CLOSED = object()
_CHUNK_BYTES = 2**16


@lru_cache(maxsize=8)
def _encoder(as_plain: Callable[[Any], Any] | None) -> json.JSONEncoder:
    return json.JSONEncoder(default=as_plain)


class Channel:
    """Reads in the caller's thread. Waking another for each message costs more than a quick test does."""

    def __init__(
        self, reader: IO[bytes], writer: IO[bytes], on_close: Callable[[], None] | None = None
    ) -> None:
        self._reader, self._writer, self._reading = reader, writer, threading.Lock()
        self.has_ended = False  # as far as `receive` has told
        self._unread, self._searched = bytearray(), 0
        self._poll = select.poll()
        self._poll.register(reader, select.POLLIN)
        if on_close:
            threading.Thread(target=self._await_hang_up, args=(on_close,), daemon=True).start()

    def send(self, message: Any, as_plain: Callable[[Any], Any] | None = None) -> None:
        line = _encoder(as_plain).encode(message).encode() + b"\n"
        with suppress(OSError, ValueError):  # the other side is gone, which `receive` will tell
            self._writer.write(line)
            self._writer.flush()

    def receive(self, timeout_s: float | None = None) -> Any:
        """The next message, or `CLOSED`. Raises `queue.Empty` after so long a silence."""
        try:
            message = json.loads(self._next_line(timeout_s))
        except ValueError:
            message = CLOSED
        self.has_ended = message is CLOSED
        return message

    def hang_up(self) -> None:
        with suppress(OSError):
            self._writer.close()

    def close(self) -> None:
        """Once the other side is gone."""
        with self._reading:
            self._reader.close()

    def _next_line(self, timeout_s: float | None) -> str:
        """Empty at the pipe's end, also where a kill has cut the last line short."""
        with self._reading:
            while (end := self._unread.find(b"\n", self._searched)) < 0:
                self._searched = len(self._unread)
                if self._reader.closed:
                    return ""
                if not self._poll.poll(None if timeout_s is None else timeout_s * 1000):
                    raise queue.Empty
                if not (chunk := os.read(self._reader.fileno(), _CHUNK_BYTES)):
                    return ""
                self._unread += chunk
            line, self._searched = self._unread[:end], 0
            del self._unread[: end + 1]
        return line.decode()

    def _await_hang_up(self, on_close: Callable[[], None]) -> None:
        hang_up = select.poll()
        hang_up.register(self._reader, select.POLLHUP)
        hang_up.poll()
        on_close()


def connect_to_parent(grace_s: float) -> Channel:
    """The child's end. When the parent goes away, the child has `grace_s` to tidy up before it is ended."""
    reader, writer = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Whatever the user's code prints or reads must not touch the channel.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stdout = sys.stderr
    dump_stacks()

    def interrupt(*_: object) -> None:
        if not channel.has_ended:  # or else it is tidying up already
            raise KeyboardInterrupt

    def leave() -> None:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        time.sleep(grace_s)
        os._exit(1)  # its reaper ends whatever it started

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # until there is a channel, which then says the same
    channel = Channel(reader, writer, leave)
    signal.signal(signal.SIGINT, interrupt)
    return channel


def run_as_child(main: Callable[[], None]) -> None:
    """The parent's going away may interrupt the child at any moment, also as it ends by itself."""
    try:
        main()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    except KeyboardInterrupt:
        pass
