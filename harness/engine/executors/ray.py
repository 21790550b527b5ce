"""Workers on a Ray cluster: joining it, what each takes of it, and a link to each."""

import logging
import math
import os
import queue
import re
import socket
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ....scenarios.errors import BackendUnusableError, InputError, require_extra, suggestion
from ...budget import counted
from ...process.child import Child, ChildGoneError
from ..plan import SMALLEST_SHARE, Plan, RayOptions
from . import ray_driver
from .messages import decode, encode
from .process import WORKER_GRACE_S, WORKER_MODULE, ProcessExecutor
from .ray_driver import Exchange, Joined, Response, Start, Stop
from .shipping import pack

log = logging.getLogger(__name__)

Resources = Mapping[str, float]

_ADDRESS = re.compile(r"(?P<host>[A-Za-z0-9_.-]{1,253}|\[[0-9A-Fa-f:]+\]):(?P<port>[0-9]{1,5})")
_KNOCK_S = 10.0
_JOIN_S = 120.0
_STOP_MARGIN_S = 5.0


def quiet_environment(home: Path) -> dict[str, str]:
    """For every Ray that Hairpin starts or joins, which would else contact outside hosts.

    `home` is a scratch folder that lasts as long as that Ray does. Each setting was checked in the source of
    Ray 2.61: check them again when that version changes.
    """
    # Without this file, a head node asks the cloud metadata addresses who hosts it.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n", encoding="utf-8")
    environment = {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        # A head node reports even that statistics are off. What is no URL opens no connection.
        "RAY_USAGE_STATS_REPORT_URL": "off",
        # Or else Ray finds its own address by way of a public name server, and uses that for 127.0.0.1.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    token = Path.home() / ".ray" / "auth_token"
    if "RAY_AUTH_TOKEN_PATH" not in os.environ and token.is_file():
        environment["RAY_AUTH_TOKEN_PATH"] = str(token)
    return environment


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
            child = Child(ray_driver.__name__, Path.cwd(), ray_driver.GRACE_S, quiet_environment(home))
            self._driver = held.enter_context(closing(child))
            self.nodes = self._join()
            self._held = held.pop_all()
        threading.Thread(target=self._deliver, daemon=True).start()

    def link(self, needs: Resources) -> "RemoteLink":
        link = RemoteLink(self._driver, next(self._numbers))
        self._links[link.number] = link
        if self._lost:
            link.deliver(Response(link.number, gone=self._lost, stopped=True))
        self._driver.send(encode(Start(link.number, dict(needs), WORKER_MODULE, WORKER_GRACE_S)))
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
        self._driver.send(self.address)
        try:
            joined: Joined = decode(self._driver.receive(_JOIN_S), Joined)
        except TimeoutError:
            joined = Joined([], f"no answer within {_JOIN_S:g} s")
        except ChildGoneError as gone:
            joined = Joined([], f"Ray's driver {gone}")
        if joined.failure is not None:
            raise BackendUnusableError(
                f"--ray {self.address}: could not join the cluster ({joined.failure}). "
                "Run Hairpin on one of its nodes, with the same versions of Ray and Python."
            )
        return list(joined.nodes)

    def _deliver(self) -> None:
        try:
            while True:
                answer: Response = decode(self._driver.receive(), Response)
                self._links[answer.worker].deliver(answer)
        except ChildGoneError:
            self._lost = f"was lost with the cluster at {self.address}"
            for link in list(self._links.values()):
                link.deliver(Response(link.number, gone=self._lost, stopped=True))


class RemoteLink:
    """Stands for a `Child` on some node."""

    def __init__(self, driver: Child, number: int) -> None:
        self.number, self._driver = number, driver
        self._answers: queue.SimpleQueue[Response] = queue.SimpleQueue()
        self._is_running = False
        self._closing, self._stopped = threading.Lock(), threading.Event()

    def await_start(self) -> None:
        """For as long as the cluster has no room."""
        self._answer()
        self._is_running = True

    def exchange(self, message: Any) -> Any:
        self._driver.send(encode(Exchange(self.number, message)))
        return self._answer()

    def close(self) -> None:
        if self._closing.acquire(blocking=False):
            self._driver.send(encode(Stop(self.number, self._is_running)))
        if not self._stopped.wait(WORKER_GRACE_S + _STOP_MARGIN_S):
            self.deliver(Response(self.number, gone="was stopped", stopped=True))

    def deliver(self, answer: Response) -> None:
        if answer.stopped:
            self._stopped.set()
        self._answers.put(answer)

    def _answer(self) -> Any:
        if (answer := self._answers.get()).gone is None:
            return answer.content
        self._is_running = False
        self._answers.put(answer)  # gone for good
        raise ChildGoneError(answer.gone)


def needs_of(
    options: RayOptions, needs_rig: bool, nodes: Sequence[Resources], asked: int | None
) -> Resources:
    """Unless the user says: a `rig` where nodes offer some, or else a GPU, or else a share of the cores."""
    offered = {name for node in nodes for name, amount in node.items() if amount > 0}
    for name, amount in options.needs.items():
        if name not in offered:
            known = sorted(other for other in offered if not other.startswith("node:"))
            raise InputError(f"--config, [ray] needs: no node offers '{name}'. {suggestion(name, known)}")
        if amount > 1 and amount % 1:
            raise InputError(f"--config, [ray] needs: {name} = {amount}. Above 1, give a whole number.")
    if options.needs:
        return options.needs
    for name in ("rig", "GPU") if needs_rig else ():
        if name in offered:
            return {name: 1}
    per_core = math.ceil((asked or 1) / max(room_for({"CPU": 1}, nodes), 1))
    return {"CPU": max(math.floor(1 / per_core / SMALLEST_SHARE), 1) * SMALLEST_SHARE}


def room_for(needs: Resources, nodes: Sequence[Resources]) -> int:
    return sum(
        min(int(node.get(name, 0) / amount + 1e-9) for name, amount in needs.items()) for node in nodes
    )


class RayExecutor(ProcessExecutor):
    """Workers on a cluster. This machine opens no backend: it need not have a GPU or a simulator."""

    def __init__(self, plan: Plan, address: str, workers: int | None, logs: Path | None) -> None:
        super().__init__(plan, logs, pack(plan))
        self._cluster = Cluster(address)
        try:
            asked = workers or plan.rigs
            self._needs = needs_of(plan.ray, plan.rig.declared.needs_rig, self._cluster.nodes, asked)
            #: For how many workers.
            self.room = room_for(self._needs, self._cluster.nodes)
            self._check_room(asked, is_comparison=plan.command == "compare")
            self.grow(1)  # a mistake shows on one rig, before many are started
            if not self.is_instant:
                self.grow(self.count)
        except BaseException:
            self.close()
            raise

    def new_link(self) -> RemoteLink:
        return self._cluster.link(self._needs)

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._cluster.close()

    def _check_room(self, asked: int, is_comparison: bool) -> None:
        each = " and ".join(f"{amount:g} {name}" for name, amount in self._needs.items())
        offer = f"the cluster has room for {counted(self.room, 'worker')} with {each} each"
        if self.room < self.count:
            remedy = "Add nodes, or lower `needs` under [ray] in the config file."
            raise InputError(
                f"--workers {self.count}: {offer}. {'Ask for fewer. ' if self.room else ''}{remedy}"
            )
        if self.room < asked:
            log.warning("--workers %d: %s.", asked, offer)
        elif not is_comparison and self.count == 1 < self.room:
            log.info("This uses one rig, and %s. --workers sets how many.", offer)
