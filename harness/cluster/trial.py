"""A real Ray cluster of several nodes on this machine's loopback, for tests and benchmarks."""

import json
import logging
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from ..channel import CLOSED, connect_to_parent
from ..processes import Child, ProcessTree
from .settings import quiet_environment

_START_S = 300.0
_OBJECT_STORE_BYTES = 80 * 2**20  # about the least that Ray accepts


class TrialCluster:
    """A head that offers nothing, and a node for each entry of `nodes`, such as {"CPU": 2, "rig": 1}."""

    def __init__(self, nodes: Sequence[Mapping[str, float]]) -> None:
        with ExitStack() as self._held:
            scratch = self._held.enter_context(TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True))
            self._environment = quiet_environment(Path(scratch)) | {"RAY_TMPDIR": scratch}
            self._head = self._held.enter_context(
                closing(Child(__name__, Path(scratch), 0, self._environment))
            )
            self.address: str = self._head.receive(_START_S)
            self._nodes = [self._start_node(dict(resources), Path(scratch)) for resources in nodes]
            self._head.send(1 + len(nodes))
            self._head.receive(_START_S)
            self._held = self._held.pop_all()

    def kill_node(self, index: int) -> None:
        """As a power cut would: every process of the node, without warning."""
        self._nodes[index].end()

    def kill_head(self) -> None:
        self._head.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def _start_node(self, resources: dict[str, float], directory: Path) -> ProcessTree:
        flags = {
            "address": self.address,
            "node-ip-address": "127.0.0.1",
            "num-cpus": int(resources.pop("CPU", 1)),
            "num-gpus": int(resources.pop("GPU", 0)),
            "resources": json.dumps(resources),
            "object-store-memory": _OBJECT_STORE_BYTES,
            "min-worker-port": 0,
            "max-worker-port": 0,
            "dashboard-agent-listen-port": 0,
            "include-log-monitor": "false",  # the head's sees every node's logs
        }
        command = [
            sys.executable,
            "-P",
            "-m",
            "ray.scripts.scripts",
            "start",
            "--block",
            "--disable-usage-stats",
        ]
        command += [f"--{name}={value}" for name, value in flags.items()]
        tree = ProcessTree(command, directory, 0, signal.SIGKILL, subprocess.DEVNULL, self._environment)
        self._held.callback(tree.end)
        return tree


def _be_the_head() -> None:
    """By `ray.init`: a head from `ray start` tries to report that its usage statistics are off."""
    channel = connect_to_parent(0)
    import ray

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


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _be_the_head()
