"""JSON messages between Hairpin and a child process of its own, one per line.

Children import this first, so it imports nothing heavy.
"""

import json
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

CLOSED = object()


class Channel:
    def __init__(
        self, reader: IO[bytes], writer: IO[bytes], on_close: Callable[[], None] = lambda: None
    ) -> None:
        self._writer = writer
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        # A thread reads, because only POSIX can wait on a pipe with a time limit.
        threading.Thread(target=self._read, args=(reader, on_close), daemon=True).start()

    def send(self, message: Any) -> None:
        line = json.dumps(message).encode() + b"\n"
        with suppress(OSError, ValueError):  # the other side is gone, which `receive` will tell
            self._writer.write(line)
            self._writer.flush()

    def receive(self, timeout_s: float | None = None) -> Any:
        """The next message, or `CLOSED`. Raises `queue.Empty` when the time is up."""
        message = self._inbox.get(timeout=timeout_s)
        if message is CLOSED:
            self._inbox.put(CLOSED)
        return message

    def close(self) -> None:
        with suppress(OSError):
            self._writer.close()

    def _read(self, reader: IO[bytes], on_close: Callable[[], None]) -> None:
        with reader, suppress(OSError, ValueError):  # a kill may cut the last line short
            for line in reader:
                self._inbox.put(json.loads(line))
        self._inbox.put(CLOSED)
        on_close()


def connect_to_parent(grace_s: float) -> Channel:
    """The child's end. When the parent goes away, the child has `grace_s` to tidy up before it is ended."""
    reader, writer = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Whatever the user's code prints or reads must not touch the channel.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stdout = sys.stderr
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a parent in the background passes on "ignore"

    def leave() -> None:
        if sys.platform != "win32":
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        time.sleep(grace_s)
        os._exit(1)  # its keeper ends whatever it started

    return Channel(reader, writer, leave)
