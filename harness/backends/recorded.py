"""`recorded:TABLE`: runs that happened earlier, as a pool to choose from."""

import logging
import math
from dataclasses import replace

import numpy as np

from ...scenarios.errors import InputError
from ...scenarios.plugin import Backend, BackendSetup, Run
from ...scenarios.seeds import derive_seed
from ...scenarios.tables import Table, read_table
from ...scenarios.variables import Scenario

log = logging.getLogger(__name__)


class RecordedBackend(Backend):
    """Answers with the table's own row. Where a scenario was recorded more than once, the seed picks one."""

    title = "recorded runs"
    gives_traces = needs_rig = False
    batch_size = 10_000

    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(setup)
        if not setup.argument:
            raise InputError("--backend recorded: names no table. Write recorded:TABLE.")
        table = read_table(setup.argument, setup.space)
        table.require_targets()
        timed = "duration_s" in table.frame and bool(table.frame["duration_s"].notna().any())
        needed = [*dict.fromkeys(r.measure for r in setup.space.targets), *["duration_s"] * timed]
        table = _usable(table, needed)
        if not timed:
            log.warning("%s has no durations, so only --tests limits a session on it.", table.path)
        self.clock = "simulated" if timed else "wall"
        self.space = setup.space.with_pool(table.points)
        self._path = table.path
        self._outcomes = table.packed()
        self._signatures = table.remarks.get("signature")
        self._rows: dict[bytes, list[int]] = {}
        for row, point in enumerate(table.points):
            self._rows.setdefault(point.tobytes(), []).append(row)

    def run(self, scenario: Scenario, seed: int) -> Run:
        try:
            rows = self._rows[self.space.point(scenario).tobytes()]
        except (KeyError, InputError):
            return Run(error=f"the pool from {self._path.name} holds no run of this scenario")
        outcome = self._outcomes[row := rows[derive_seed(seed) % len(rows)]]
        signature = None if self._signatures is None else self._signatures.iloc[row]
        return Run(outcome.measures, outcome.duration_s, signature=signature)


def _usable(table: Table, needed: list[str]) -> Table:
    """A row that lacks a needed cell is set aside, unless it shows a violation all the same."""
    margins = [r.margin(table.frame[r.measure].to_numpy(dtype=float)) for r in table.space.targets]
    violates = np.any(np.array(margins) <= 0, axis=0)
    filled = table.frame.copy()
    filled.loc[violates, needed] = filled.loc[violates, needed].fillna(math.inf)
    kept = replace(table, frame=filled).usable(needed)
    return replace(kept, frame=table.frame.loc[kept.frame.index])
