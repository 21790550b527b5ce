"""The child process that is Ray's driver.

Ray takes over its driver's signals, and ends it outright when the head node is lost. Here that can
harm neither the store nor the user's own program.
"""

import json
import logging
import threading
from concurrent.futures import Future
from functools import partial
from typing import Any

from ...process.channel import CLOSED, Channel, connect_to_parent, run_as_child

GRACE_S = 10.0


class _Actors:
    """Each call has one answer, which is sent when it comes, under the number of its worker."""

    def __init__(self, channel: Channel) -> None:
        import ray

        from .relay import Relay

        self._ray: Any = ray
        self._channel, self._class = channel, self._ray.remote(Relay)
        self._actors: dict[int, Any] = {}

    def start(self, worker: int, needs: dict[str, float], module: str, grace_s: float) -> None:
        self._actors[worker] = self._class.options(
            num_cpus=needs.pop("CPU", 0),
            num_gpus=needs.pop("GPU", 0),
            memory=needs.pop("memory", None),
            resources=needs,
            max_concurrency=2,  # `stop` must get through while a test runs
            scheduling_strategy="SPREAD",
        ).remote(module, grace_s)
        self._answer(worker, self._actors[worker].start.remote())

    def exchange(self, worker: int, message: Any) -> None:
        if worker in self._actors:
            self._answer(worker, self._actors[worker].exchange.remote(json.dumps(message)))

    def stop(self, worker: int, is_running: bool) -> None:
        actor = self._actors.pop(worker)

        def end() -> None:
            if is_running:
                self._ray.wait([actor.stop.remote()])
            self._ray.kill(actor)
            self._channel.send([worker, "stopped", None])

        # Not in a callback: Ray runs those on the thread that `kill` waits for.
        threading.Thread(target=end, daemon=True).start()

    def _answer(self, worker: int, reference: Any) -> None:
        reference.future().add_done_callback(partial(self._send, worker))

    def _send(self, worker: int, call: Future[str]) -> None:
        try:
            kind, content = json.loads(call.result())
        except Exception as error:
            lines = [line.strip() for line in str(error).splitlines() if line.strip()]
            kind, content = "gone", f"was lost ({(lines or [type(error).__name__])[-1][:300]})"
        self._channel.send([worker, kind, content])


def main() -> None:
    channel = connect_to_parent(GRACE_S)
    if (address := channel.receive()) is CLOSED:
        return
    try:
        import ray

        ray.init(address=address, logging_level=logging.ERROR)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    except Exception as error:
        channel.send(["failed", " ".join(str(error).split())[:300]])
        return
    channel.send(["joined", nodes])
    actors = _Actors(channel)
    while (request := channel.receive()) is not CLOSED:
        getattr(actors, request[0])(*request[1:])


if __name__ == "__main__":
    run_as_child(main)
