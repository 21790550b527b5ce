"""Rigs on a cluster. This machine opens no backend: it need not have a GPU or a simulator."""

import logging
from pathlib import Path

import numpy as np

from ....scenarios.errors import InputError
from ....scenarios.plugin import Run
from ....scenarios.sources.toml import space_from_dict
from ...budget import counted
from ...process.child import ChildGoneError
from ...store.log import Ask
from ..attempts import Attempt, lost_twice
from ..plan import Plan
from ..pool import WORKER_GRACE_S, WORKER_MODULE, Pool
from ..rigs import Rigs
from .client import Cluster
from .needs import described, needs_of, room_for
from .shipping import pack

log = logging.getLogger(__name__)


class ClusterRigs(Rigs):
    """A test goes to whichever worker is free, so that the others make up for one that is lost."""

    def __init__(self, plan: Plan, address: str, workers: int | None, folder: Path) -> None:
        super().__init__(plan, plan.rigs, 0, folder)
        parcel = pack(plan)
        self._cluster = Cluster(address)
        try:
            self._start_workers(self._opening(parcel), workers or plan.rigs)
        except BaseException:
            self.close()
            raise

    def attempt(self, ask: Ask) -> Attempt:
        for losses in range(2):
            try:
                with self._pool.borrow(proven=losses > 0) as worker:
                    _, run, tries, wall_s = worker.call("test", ask)
            except ChildGoneError as gone:
                cause = f"its worker {gone}"
                log.warning("Test %d: %s.%s", ask.position, cause, "" if losses else " It runs again.")
            else:
                return Attempt(Run(*run), tries + losses, wall_s)
        return lost_twice(cause)

    def workers(self, count: int) -> Pool:
        self._pool.grow(count)
        return self._pool

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._cluster.close()

    def _start_workers(self, opening: dict[str, object], asked: int) -> None:
        needs = needs_of(self._plan.ray, self._plan.rig.backend.kind, self._cluster.nodes, asked)
        self.room = room = room_for(needs, self._cluster.nodes)
        offer = f"the cluster has room for {counted(room, 'worker')} with {described(needs)} each"
        if room < self.count:
            remedy = "Add nodes, or lower `needs` under [ray] in the config file."
            raise InputError(f"--workers {self.count}: {offer}. {'Ask for fewer. ' if room else ''}{remedy}")
        if room < asked:
            log.warning("--workers %d: %s.", asked, offer)
        elif self._plan.command != "compare" and self.count == 1 < room:
            log.info("This uses one rig, and %s. --workers sets how many.", offer)
        self._pool = Pool(lambda: self._cluster.link(needs, WORKER_MODULE, WORKER_GRACE_S), opening)
        self._held.append(self._pool)
        self._pool.grow(1)  # a mistake shows on one rig, before many are started
        space, pool, self.clock, self.fixed, self.is_instant = self._pool.description
        self.space = space_from_dict(space, "a worker's space")
        if pool is not None:
            self.space = self.space.with_pool(np.array(pool, dtype=float))
        if not self.is_instant:
            self._pool.grow(self.count)
