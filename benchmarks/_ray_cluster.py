"""A real Ray cluster of several nodes on this machine's loopback, for tests and benchmarks."""

import logging
import os
import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self
from unittest.mock import patch

import psutil

from hairpin.harness.engine.executors.ray import quiet_environment
from hairpin.harness.process.channel import CLOSED, Channel, connect_to_parent, run_as_child
from hairpin.harness.process.child import Child

_START_S = 300.0
_OBJECT_STORE_BYTES = 80 * 2**20  # about the least that Ray accepts


class TrialCluster:
    """A head that offers nothing, and a node for each entry of `nodes`, such as {"CPU": 2, "rig": 1}."""

    def __init__(self, nodes: Sequence[Mapping[str, float]]) -> None:
        with ExitStack() as held:
            scratch = Path(held.enter_context(TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)))
            (scratch / "token").write_text(secrets.token_hex(), encoding="ascii")
            # Also in this process's environment, for whoever joins from here.
            held.enter_context(
                patch.dict(os.environ, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN_PATH=str(scratch / "token"))
            )
            environment = quiet_environment(scratch) | {
                "RAY_TMPDIR": str(scratch),
                "PYTHONPATH": str(Path(__file__).parent),
            }
            self._head, *others = (
                held.enter_context(closing(Child(__name__, scratch, 0, environment)))
                for _ in range(1 + len(nodes))
            )
            self._head.send(["head"])
            self.address: str = self._head.receive(_START_S)
            #: The process under which all of a node's own run.
            self.pids: list[int] = []
            for node, resources in zip(
                others, nodes, strict=True
            ):  # in turn, or they take the same socket's name
                node.send(["node", self.address, resources])
                self.pids.append(node.receive(_START_S))
            self._head.send(1 + len(nodes))
            self._head.receive(_START_S)
            self._held = held.pop_all()

    def kill_node(self, index: int) -> None:
        """As a power cut would: every process of the node, without warning."""
        node = psutil.Process(self.pids[index])
        family = [node, *node.children(recursive=True)]
        for act in (psutil.Process.suspend, psutil.Process.kill):  # none may see another die, and react
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    act(member)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()


def _be_the_head(channel: Channel, ray: Any) -> None:
    """By `ray.init`: a head from `ray start` tries to report that its usage statistics are off."""
    ray.init(
        address="local",
        num_cpus=0,
        num_gpus=0,
        include_dashboard=False,
        object_store_memory=_OBJECT_STORE_BYTES,
        logging_level=logging.ERROR,
        log_to_driver=False,
        _node_ip_address="127.0.0.1",
        # A dead node is to be noticed in seconds.
        _system_config={"health_check_initial_delay_ms": 0, "health_check_period_ms": 500},
    )
    channel.send(ray.get_runtime_context().gcs_address)
    while (wanted := channel.receive()) is not CLOSED:
        while len(ray.nodes()) < wanted:
            time.sleep(0.1)
        channel.send(None)


def _be_a_node(channel: Channel, ray: Any, address: str, resources: dict[str, float]) -> None:
    """As Ray's own `cluster_utils` starts one: `ray start` adds no node to a cluster that is kept on loopback."""
    settings = ray._private.parameter.RayParams(
        gcs_address=address,
        node_ip_address="127.0.0.1",
        num_cpus=int(resources.pop("CPU", 1)),
        num_gpus=int(resources.pop("GPU", 0)),
        resources=resources,
        object_store_memory=_OBJECT_STORE_BYTES,
        min_worker_port=0,
        max_worker_port=0,
        node_manager_port=0,
        include_log_monitor=False,  # the head's sees every node's logs
    )
    settings.dashboard_agent_listen_port = None
    ray._private.node.Node(settings, head=False, shutdown_at_exit=False, spawn_reaper=False)
    channel.send(psutil.Process().pid)
    channel.receive()


def main() -> None:
    channel = connect_to_parent(0)
    import ray

    if (order := channel.receive()) is not CLOSED:
        (_be_the_head if order[0] == "head" else _be_a_node)(channel, ray, *order[1:])


if __name__ == "__main__":
    run_as_child(main)
