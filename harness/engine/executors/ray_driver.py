"""The child process that is Ray's driver, and the actors that it starts.

Ray takes over its driver's signals, and ends it outright when the head node is lost. Here that can
harm neither the store nor the user's own program.
"""

import json
import logging
import threading
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ...process.channel import CLOSED, Channel, connect_to_parent, run_as_child
from ...process.child import Child, ChildGoneError

GRACE_S = 10.0


class Joined(Struct):
    nodes: list[dict[str, float]]
    failure: str | None = None


class Start(Struct, tag=True):
    worker: int
    needs: dict[str, float]
    module: str
    grace_s: float


class Exchange(Struct, tag=True):
    worker: int
    message: Any


class Stop(Struct, tag=True):
    worker: int
    is_running: bool


class Response(Struct):
    """Each of the three requests has one, which is sent when it comes."""

    worker: int
    content: Any = None
    gone: str | None = None  # how the worker ended
    stopped: bool = False  # and its actor too


class Relay:
    """The actor. It holds a worker's share of a node, and passes JSON text to a worker process and back."""

    def start(self, module: str, grace_s: float) -> str:
        """Not in the constructor: only during a call has Ray set the variables that name its GPU."""
        self._child = Child(module, Path.cwd(), grace_s)
        return json.dumps({})

    def exchange(self, message: str) -> str:
        try:
            return json.dumps({"content": self._child.exchange(json.loads(message))})
        except ChildGoneError as gone:
            return json.dumps({"gone": str(gone)})

    def stop(self) -> None:
        self._child.close()


class _Actors:
    def __init__(self, channel: Channel, ray: Any) -> None:
        self._channel, self._ray, self._class = channel, ray, ray.remote(Relay)
        self._actors: dict[int, Any] = {}

    def serve(self, request: Start | Exchange | Stop) -> None:
        match request:
            case Start(worker, needs, module, grace_s):
                self._actors[worker] = self._class.options(
                    num_cpus=needs.pop("CPU", 0),
                    num_gpus=needs.pop("GPU", 0),
                    memory=needs.pop("memory", None),
                    resources=needs,
                    max_concurrency=2,  # `stop` must get through while a test runs
                    scheduling_strategy="SPREAD",
                ).remote()
                self._answer(worker, self._actors[worker].start.remote(module, grace_s))
            case Exchange(worker, message) if worker in self._actors:
                self._answer(worker, self._actors[worker].exchange.remote(json.dumps(message)))
            case Stop():
                # Not in a callback: Ray runs those on the thread that `kill` waits for.
                threading.Thread(
                    target=self._end, args=(request, self._actors.pop(request.worker)), daemon=True
                ).start()

    def _end(self, request: Stop, actor: Any) -> None:
        if request.is_running:
            self._ray.wait([actor.stop.remote()])
        self._ray.kill(actor)
        self._channel.send(msgspec.to_builtins(Response(request.worker, gone="was stopped", stopped=True)))

    def _answer(self, worker: int, reference: Any) -> None:
        reference.future().add_done_callback(partial(self._send, worker))

    def _send(self, worker: int, call: Future[str]) -> None:
        try:
            answer = Response(worker, **json.loads(call.result()))
        except Exception as error:
            lines = [line.strip() for line in str(error).splitlines() if line.strip()]
            answer = Response(worker, gone=f"was lost ({(lines or [type(error).__name__])[-1][:300]})")
        self._channel.send(msgspec.to_builtins(answer))


def main() -> None:
    channel = connect_to_parent(GRACE_S)
    if (address := channel.receive()) is CLOSED:
        return
    try:
        import ray

        ray.init(address=address, logging_level=logging.ERROR)
        joined = Joined([node["Resources"] for node in ray.nodes() if node["Alive"]])
    except Exception as error:
        channel.send(msgspec.to_builtins(Joined([], " ".join(str(error).split())[:300])))
        return
    channel.send(msgspec.to_builtins(joined))
    actors = _Actors(channel, ray)
    while (request := channel.receive()) is not CLOSED:
        actors.serve(msgspec.convert(request, Start | Exchange | Stop))


if __name__ == "__main__":
    run_as_child(main)
