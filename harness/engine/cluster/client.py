"""Hairpin's side of a Ray cluster: joining it, and a link to each worker on it."""

import os
import queue
import re
import socket
import threading
from contextlib import ExitStack, closing
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ....scenarios.errors import BackendUnusableError, InputError, require_extra
from ...process.child import Child, ChildGoneError
from . import gateway
from .needs import Resources
from .settings import quiet_environment

_ADDRESS = re.compile(r"(?P<host>[A-Za-z0-9_.-]{1,253}|\[[0-9A-Fa-f:]+\]):(?P<port>[0-9]{1,5})")
_KNOCK_S = 10.0
_JOIN_S = 120.0
_STOP_MARGIN_S = 5.0


def checked_address(address: str) -> str:
    """Ray would take some other words as an order to start a cluster, with settings that are not ours."""
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    found = _ADDRESS.fullmatch(str(address))
    if address != "auto" and not (found and 0 < int(found["port"]) < 2**16):
        raise InputError(
            f"--ray {address}: is not the address of a head node. Write HOST:PORT, as `ray start` printed it, or auto."
        )
    return address


class Cluster:
    def __init__(self, address: str) -> None:
        if find_spec("ray") is None:
            require_extra("ray", "ray")
        self.address = checked_address(address)
        self._numbers = count()
        self._links: dict[int, RemoteLink] = {}
        self._lost: str | None = None
        self._knock()
        with ExitStack() as held:
            home = Path(held.enter_context(TemporaryDirectory(prefix="hairpin-", ignore_cleanup_errors=True)))
            child = Child(gateway.__name__, Path.cwd(), gateway.GRACE_S, quiet_environment(home))
            self._gateway = held.enter_context(closing(child))
            self.nodes = self._join()
            self._held = held.pop_all()
        threading.Thread(target=self._deliver, daemon=True).start()

    def link(self, needs: Resources, module: str, grace_s: float) -> "RemoteLink":
        link = RemoteLink(self._gateway, next(self._numbers), grace_s)
        self._links[link.number] = link
        if self._lost:
            link.deliver("stopped", self._lost)
        self._gateway.send(["start", link.number, needs, module, grace_s])
        return link

    def close(self) -> None:
        self._held.close()

    def _knock(self) -> None:
        """Ray itself would go on trying a dead address for minutes."""
        if found := _ADDRESS.fullmatch(self.address):
            try:
                socket.create_connection((found["host"].strip("[]"), int(found["port"])), _KNOCK_S).close()
            except (OSError, UnicodeError) as error:
                raise BackendUnusableError(
                    f"--ray {self.address}: nothing answers there ({error}). Start the head node, or check the address."
                ) from None

    def _join(self) -> list[Resources]:
        self._gateway.send(self.address)
        try:
            kind, content = self._gateway.receive(_JOIN_S)
        except TimeoutError:
            kind, content = "failed", f"no answer within {_JOIN_S:g} s"
        except ChildGoneError as gone:
            kind, content = "failed", f"Ray's driver {gone}"
        if kind == "failed":
            raise BackendUnusableError(
                f"--ray {self.address}: could not join the cluster ({content}). "
                "Run Hairpin on one of its nodes, with the same versions of Ray and Python."
            )
        return list(content)

    def _deliver(self) -> None:
        try:
            while True:
                number, kind, content = self._gateway.receive()
                self._links[number].deliver(kind, content)
        except ChildGoneError:
            self._lost = f"was lost with the cluster at {self.address}"
            for link in list(self._links.values()):
                link.deliver("stopped", self._lost)


class RemoteLink:
    """Stands for a `Child` on some node."""

    def __init__(self, to_gateway: Child, number: int, grace_s: float) -> None:
        self.number, self._gateway, self._grace_s = number, to_gateway, grace_s
        self._answers: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._is_running = False
        self._closing, self._stopped = threading.Lock(), threading.Event()

    def await_start(self) -> None:
        """For as long as the cluster has no room."""
        self._answer()
        self._is_running = True

    def exchange(self, message: Any) -> Any:
        self._gateway.send(["exchange", self.number, message])
        return self._answer()

    def close(self) -> None:
        if self._closing.acquire(blocking=False):
            self._gateway.send(["stop", self.number, self._is_running])
        if not self._stopped.wait(self._grace_s + _STOP_MARGIN_S):
            self.deliver("stopped", None)

    def deliver(self, kind: str, content: Any) -> None:
        if kind == "stopped":
            self._stopped.set()
        self._answers.put((kind, content))

    def _answer(self) -> Any:
        kind, content = self._answers.get()
        if kind == "answer":
            return content
        self._is_running = False
        self._answers.put((kind, content))  # gone for good
        raise ChildGoneError(content or "was stopped")
