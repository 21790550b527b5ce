"""Child processes, Hairpin's own and other people's programs: starting one, talking to it, and ending it whole."""

import os
import queue
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Self

import psutil

from ...scenarios.errors import InputError
from ...scenarios.limits import ANSWER_BYTES, TRACED_ANSWER_BYTES
from .channel import CLOSED, Channel
from .stacks import StackDumps
from .watch import SpoiltRunError, Watch

_LIVENESS_CHECK_S = 0.1
_REAPER = Path(__file__).with_name("reaper.py")
_GUEST = Path(__file__).with_name("guest.py")
_REAPER_TIDIES_UP_S = 3.0
MOST_LOG_BYTES = 2**24
_WORDS_QUOTED = 400
_LONGEST_MARK = 200  # a mark may straddle two chunks
_TRACE_START = re.compile(rb'"trace"\s*:\s*\{')


class ChildGoneError(Exception):
    """The child ended before it answered. The message says how, and `stack` where, if that is known."""

    def __init__(self, message: str, ending: str = "", stack: Sequence[tuple[str, int]] = ()) -> None:
        super().__init__(message)
        self.ending, self.stack = ending, stack


class _ProcessTree:
    """A process with everything that it starts, under a reaper."""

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
        settings = map(str, (os.getpid(), int(stop_signal), grace_s))
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-S", str(_REAPER), *settings, *command],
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
            self.process.terminate()
            try:
                self.process.wait(self._grace_s + _REAPER_TIDIES_UP_S)
            except subprocess.TimeoutExpired:
                self._kill_descendants()
            with suppress(ProcessLookupError, PermissionError):  # the reaper itself may have been killed
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self._ended = True

    def _kill_descendants(self) -> None:
        with suppress(psutil.Error):
            for member in psutil.Process(self.process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    member.kill()


class Child:
    """Runs `python -m MODULE`, where the module calls `connect_to_parent`. Another `python` runs it as a guest."""

    def __init__(
        self,
        module: str,
        directory: Path,
        grace_s: float,
        environment: Mapping[str, str] | None = None,
        python: str | None = None,
        dumps_stacks: bool = False,
    ) -> None:
        command, settings = [sys.executable, "-P", "-m", module], dict(environment or {})
        if python is not None:
            command = [python, str(_GUEST), module.partition(".")[2]]
            if (
                os.sep in python
            ):  # the programs that its environment holds come first, as if it were activated
                settings["PATH"] = os.pathsep.join([str(Path(python).parent), *os.get_exec_path()])
        self._dumps = StackDumps() if dumps_stacks else None
        settings |= self._dumps.environment if self._dumps else {}
        self._tree = _ProcessTree(command, directory, grace_s, environment=settings)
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
                stack = self._dumps.at_death() if self._dumps else ()
                self.close()
                code = self._process.returncode
                raise ChildGoneError(_describe_exit(code), ending_of(code), stack)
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

    def sample_stacks(self) -> list[list[tuple[str, int]]]:
        """Where it is, at several moments."""
        return self._dumps.sample() if self._dumps else []

    def close(self) -> None:
        """Ask the child to leave, then end whatever is left of it."""
        self._channel.hang_up()
        self._tree.end()
        self._channel.close()
        if self._dumps:
            self._dumps.close()


class Stream:
    """The end of what a program printed, and the last part of it that had one of the `marks`."""

    def __init__(self, marks: Collection[bytes] = ()) -> None:
        self.tail = b""
        self.size = 0
        self._mark = re.compile(b"|".join(map(re.escape, marks))) if marks else None
        self._marked_at: int | None = None
        self._marked, self._marked_until = b"", 0
        self._since_trace: bytearray | None = None  # an answer with a trace may be longer than the tail

    def add(self, chunk: bytes) -> None:
        self.tail = self.tail[-ANSWER_BYTES:] + chunk
        self.size += len(chunk)
        fresh = self.tail[-len(chunk) - _LONGEST_MARK :]
        if self._mark and _TRACE_START.search(fresh):
            self._since_trace = bytearray(self.tail)
        elif self._since_trace is not None and len(self._since_trace) < TRACED_ANSWER_BYTES:
            self._since_trace += chunk
        else:
            self._since_trace = None
        if self._mark and self._mark.search(fresh):
            self._marked_at, self._marked = self.size, b""
        elif self._marked_at and self.size - self._marked_at > ANSWER_BYTES // 2:
            self._marked_at, self._marked, self._marked_until = None, self.tail, self.size

    @property
    def text(self) -> str:
        return self.tail.decode(errors="replace")

    @property
    def marked_text(self) -> str:
        """The tail, after the marked part if a flood has pushed that out of it."""
        if self._since_trace is not None:
            return self._since_trace.decode(errors="replace")
        if not self._marked:
            return self.text
        since = self.tail[max(len(self.tail) - (self.size - self._marked_until), 0) :]
        return (self._marked + since).decode(errors="replace")


class Program:
    """Somebody else's program. Whatever it prints, it takes little memory and disk.

    Leaving the `with` block ends the program and all that it started.
    `given` is its whole input; without it, the input stays open for `write`. Anything that the program
    prints is passed to `on_output` as a sign of life.
    """

    def __init__(
        self,
        command: Sequence[str],
        *,
        given: bytes | None = None,
        directory: Path | None = None,
        environment: Mapping[str, str] | None = None,
        log: Path | None = None,
        on_output: Callable[[], None] = lambda: None,
        marks: Collection[bytes] = (),
        stop_signal: int = signal.SIGTERM,
        grace_s: float = 2.0,
    ) -> None:
        self.stdout, self.stderr = Stream(marks), Stream()
        self.news = threading.Event()
        self._on_output = on_output
        self._log = log.open("wb", buffering=0) if log else None
        self._logged = 0
        self._tree = _ProcessTree(command, directory, grace_s, stop_signal, subprocess.PIPE, environment)
        process = self._tree.process
        self._readers = [
            threading.Thread(target=self._read, args=pair, daemon=True)
            for pair in ((process.stdout, self.stdout), (process.stderr, self.stderr))
        ]
        for reader in self._readers:
            reader.start()
        threading.Thread(target=self._await_exit, daemon=True).start()
        if given is not None:  # in a thread, since the program may never read it
            threading.Thread(target=self._feed, args=(given,), daemon=True).start()

    @property
    def exit_code(self) -> int | None:
        return self._tree.process.returncode

    @property
    def ended(self) -> bool:
        return self.exit_code is not None

    def write(self, data: bytes) -> None:
        assert self._tree.process.stdin
        with suppress(OSError, ValueError):
            self._tree.process.stdin.write(data)
            self._tree.process.stdin.flush()

    def close_input(self) -> None:
        assert self._tree.process.stdin
        with suppress(OSError):
            self._tree.process.stdin.close()

    def finish(self, watch: Watch, most_output: int | None = None) -> None:
        """Wait until the program has ended by itself and all its output is in."""

        def flooded() -> bool:
            return most_output is not None and self.stdout.size + self.stderr.size > most_output

        watch.until(lambda: self.ended or flooded(), self.news)
        self.stop()
        if flooded():
            raise SpoiltRunError(f"printed more than the limit of {(most_output or 0) / 2**20:g} MB")

    def obituary(self) -> str:
        """How it ended, with its last words."""
        self.stop()
        words = " | ".join((self.stderr.text.strip() or self.stdout.text.strip()).splitlines()[-3:])
        return _describe_exit(self.exit_code or 0) + (f": {words[-_WORDS_QUOTED:]}" if words else "")

    def stop(self) -> None:
        self._tree.end()
        self.close_input()
        for reader in self._readers:
            reader.join(2.0)  # a process that escaped its reaper may hold a pipe open
        log, self._log = self._log, None
        if log:
            with log, suppress(OSError):
                if self._logged > MOST_LOG_BYTES:
                    log.write(b"\n[cut; the end follows]\n" + self.stdout.tail + self.stderr.tail)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _feed(self, given: bytes) -> None:
        self.write(given)
        self.close_input()

    def _await_exit(self) -> None:
        self._tree.process.wait()
        self.news.set()

    def _read(self, pipe: IO[bytes], stream: Stream) -> None:
        with pipe:
            while chunk := os.read(pipe.fileno(), 2**16):
                stream.add(chunk)
                if self._logged <= MOST_LOG_BYTES and (log := self._log):
                    self._logged += len(chunk)
                    with suppress(OSError, ValueError):  # a full disk must not block the program
                        log.write(chunk)
                self._on_output()
                self.news.set()


def run_program(command: Sequence[str], watch: Watch, given: bytes = b"") -> Program:
    """Run a short command to its end."""
    with Program(command, given=given) as program:
        program.finish(watch)
    watch.progress()
    return program


def command_words(text: str | Sequence[str], place: str) -> list[str]:
    """The program and its arguments. Quotes group words, as in a shell; nothing is expanded."""
    try:
        words = shlex.split(text) if isinstance(text, str) else list(text)
    except ValueError as error:
        raise InputError(f"{place}: {str(error).lower()}. Check its quotes.") from None
    if not words or not words[0] or any("\0" in word for word in words):
        raise InputError(f"{place}: names no program. Write command:'PROGRAM ARGUMENTS'.")
    program = os.path.expanduser(words[0])  # noqa: PTH111 (a Path would drop the ./)
    if shutil.which(program) is None:
        if Path(program).is_file():
            remedy = f"Run `chmod +x` on it and write ./{Path(program)}, or name its interpreter first."
            raise InputError(f"{place}: {program} cannot be run as it is. {remedy}")
        raise InputError(f"{place}: there is no program '{program}'. Install it, or give its path.")
    return [program, *words[1:]]


def interpreter(written: str, place: str = "--python") -> str:
    """From a program's name or path, or an environment's folder. A link stays, since it makes a venv what it is."""
    path = os.path.expanduser(written)  # noqa: PTH111 (a Path would drop the ./)
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        path = str(Path(path, "bin", "python"))
    if "\0" in path or shutil.which(path) is None:
        raise InputError(
            f"{place} {written}: there is no such interpreter. Name its program, such as env/bin/python."
        )
    return os.path.abspath(path) if os.sep in path else path  # noqa: PTH100


def ending_of(code: int) -> str:
    if code < 0:
        with suppress(ValueError):
            return signal.Signals(-code).name
    return f"exit code {code}"


def _describe_exit(code: int) -> str:
    ending = ending_of(code)
    return f"was killed by {ending}" if ending.startswith("SIG") else f"ended with {ending}"
