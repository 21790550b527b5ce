"""`recorded:TABLE`: runs that happened earlier, as a pool to choose from."""

import logging

from ...scenarios.errors import InputError
from ...scenarios.io.tables import read_table
from ...scenarios.plugin import Backend, BackendSetup, Run
from ...scenarios.seeds import derive_seed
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
        needed = dict.fromkeys(requirement.measure for requirement in setup.space.targets)
        table = table.usable([*needed, "duration_s"] if timed else list(needed))
        if not timed:
            log.warning(
                "%s has no durations, so its runs cost no time. Set the budget with --tests.", table.path
            )
        self.clock = "simulated" if timed else "wall"
        self.space = setup.space.with_pool(table.points)
        self._path = table.path
        self._outcomes = table.packed()
        self._rows: dict[bytes, list[int]] = {}
        for row, point in enumerate(table.points):
            self._rows.setdefault(point.tobytes(), []).append(row)

    def run(self, scenario: Scenario, seed: int) -> Run:
        try:
            rows = self._rows[self.space.point(scenario).tobytes()]
        except (KeyError, InputError):
            return Run(error=f"the pool from {self._path.name} holds no run of this scenario")
        outcome = self._outcomes[rows[derive_seed(seed) % len(rows)]]
        return Run(outcome.measures, outcome.duration_s)
