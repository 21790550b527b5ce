"""The life of a rig: find its ports, start it, run on it under a watch, restart it when due or spoilt, stop it."""

import socket
import tempfile
import threading
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

from pydantic import Field, StrictInt

from ...scenarios.errors import BackendUnusableError, InputError
from ...scenarios.plugin import Backend, BackendSetup, Check, Run
from ...scenarios.variables import Scenario
from ..process.watch import SpoiltRunError, Watch
from .logs import new_folder

Seconds = Annotated[float, Field(gt=0, le=1e7, strict=True)]
RunCount = Annotated[StrictInt, Field(ge=0)]
Port = Annotated[StrictInt, Field(ge=1, le=65_535)]

PORTS_PER_RIG = 10
_LAST_PORT = 65_535


class SupervisedBackend(Backend):
    """A subclass says how its rig starts and how one test runs, and raises `SpoiltRunError` where either fails."""

    def __init__(self, setup: BackendSetup, stall_s: float | None = None, restart_every: int = 0) -> None:
        super().__init__(setup)
        self.setup = setup
        self.directory = Path.cwd()
        self._stall_s, self._restart_every = stall_s, restart_every
        self._closed = threading.Event()
        self._busy = threading.RLock()
        self._held: ExitStack | None = None
        self._runs_since_start = 0
        self._has_started = False

    def start_rig(self, held: ExitStack) -> None:
        """Start what outlasts a single run. Whatever is put on `held` is released when the rig stops."""

    @abstractmethod
    def run_once(self, scenario: Scenario, seed: int, watch: Watch) -> Run: ...

    def run(self, scenario: Scenario, seed: int) -> Run:
        with self._busy:
            try:
                if 0 < self._restart_every <= self._runs_since_start:
                    self.stop_rig()
                self.ensure_started()
                self._runs_since_start += 1
                return self.run_once(scenario, seed, self.watch(self.setup.timeout_s, self._stall_s))
            except SpoiltRunError as spoilt:
                self.stop_rig()  # nothing is known of the state that it is in
                return Run(spoilt.measures, error=str(spoilt))
            except BaseException:
                self.stop_rig()
                raise

    def close(self) -> None:
        self._closed.set()
        with self._busy:
            self.stop_rig()

    def ensure_started(self) -> None:
        """A rig that has never started is unusable. One that fails to come back only spoils that run."""
        if self._closed.is_set():
            raise SpoiltRunError("was stopped")
        if self._held is not None:
            return
        with ExitStack() as held:
            try:
                self.start_rig(held)
            except SpoiltRunError as failure:
                if self._has_started:
                    raise
                raise BackendUnusableError(str(failure)) from None
            self._held, self._runs_since_start, self._has_started = held.pop_all(), 0, True

    def watch(
        self, limit_s: float | None, stall_s: float | None = None, failure: str = "gave no result"
    ) -> Watch:
        return Watch(limit_s, stall_s, self._closed, failure)

    @contextmanager
    def folder_for(self, scenario: Scenario, seed: int) -> Iterator[Path]:
        """The folder of this try. It is kept, unless there is no output folder to keep it in."""
        if self.setup.folder is not None:
            yield new_folder(self.setup.folder, scenario, seed)
            return
        with tempfile.TemporaryDirectory(prefix="hairpin-", ignore_cleanup_errors=True) as scratch:
            yield Path(scratch)

    def stop_rig(self) -> None:
        held, self._held = self._held, None
        if held is not None:
            held.close()


def require(checks: Iterable[Check]) -> None:
    if failed := [check for check in checks if check.status == "failed"]:
        raise BackendUnusableError("\n".join(f"{check.found}. {check.remedy}" for check in failed))


def port_of_rig(first: int, rig: int) -> int:
    port = first + PORTS_PER_RIG * rig
    if port > _LAST_PORT:
        raise InputError(f"Rig {rig} would get port {port}, which does not exist. Start from a lower port.")
    return port


def is_listening(host: str, port: int, limit_s: float = 3.0) -> bool:
    try:
        socket.create_connection((host, port), limit_s).close()
    except (OSError, UnicodeError):
        return False
    return True


def is_free(port: int) -> bool:
    """Whether a program on this machine could listen there."""
    with socket.socket() as trial:
        # A connection that has just closed is no obstacle.
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            trial.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
