"""The runs that `explain` made to measure effects, as an output folder keeps them."""

import math
from collections.abc import Sequence

import numpy as np

from ...causal.effects.experiment import RunsSpentError
from ...scenarios.outcome import VERDICTS
from ...scenarios.seeds import derive_seed
from ...scenarios.variables import Floats
from ..store.log import Ask, Tell
from ..store.store import Store
from .record import Record

SWEEPS, SAMPLE = "experiment", "even sample"


class StoredRuns:
    """Answers an experiment from the store, and ends it at the first run that is not there."""

    def __init__(self, record: Record) -> None:
        self._space, self._version = record.space, 0
        self.frozen: Sequence[str] = list(record.fixed)
        #: Why new runs ended early.
        self.trouble: str | None = None
        self._known: dict[tuple[bytes, int], Tell] = {}
        self._used: dict[tuple[bytes, int], Tell] = {}
        self._sample: list[tuple[Floats, int]] = []
        if record.plan:
            with Store(record.source, writing=False) as store:
                self._load(store, sorted((store.setting("files") or {}).items()))

    def __len__(self) -> int:
        return len(self._used)

    def run(self, points: Floats, seed: int) -> Floats:
        keys = [(point.tobytes(), seed) for point in points]
        self._used |= {key: self._known[key] for key in keys if key in self._known}
        if missing := {key: point for key, point in zip(keys, points, strict=True) if key not in self._known}:
            self._make(SWEEPS, list(missing.values()), seed)
        return np.array([self._margins(self._known[key]) for key in keys])

    def even_sample(self) -> tuple[Floats, Floats]:
        points = np.reshape([point for point, _ in self._sample], (-1, len(self._space.names)))
        margins = [self.run(point[np.newaxis], seed) for point, seed in self._sample]
        table = np.reshape(margins, (-1, len(self._space.targets)))
        judged = (table <= 0).any(axis=1) | ~np.isnan(table).any(axis=1)
        return points[judged], table[judged]

    def _load(self, store: Store, version: object) -> None:
        """Only the runs of one version of the backend count."""
        self._version = derive_seed(repr(version))
        kinds = {("verification", self._session_name(kind)): kind for kind in (SWEEPS, SAMPLE)}
        for row in store.sessions():
            if kind := kinds.get((row.key.role, row.key.generator)):
                for ask, tell in store.finished_tests(row):
                    # The errors of a session that was stopped may be the rig's, not the scenario's.
                    if tell.status != "error" or row.ending:
                        self._note(kind, ask, tell)

    def _make(self, kind: str, points: Sequence[Floats], seed: int) -> None:
        raise RunsSpentError

    def _session_name(self, kind: str) -> str:
        return f"{kind} {self._version:08x}"

    def _note(self, kind: str, ask: Ask, tell: Tell) -> None:
        point = self._space.point(ask.scenario)
        self._known[point.tobytes(), ask.seed] = tell
        if kind == SAMPLE:
            self._sample.append((point, ask.seed))

    def _margins(self, tell: Tell) -> list[float]:
        measures = tell.measures if tell.status in VERDICTS else {}
        return [float(r.margin(measures.get(r.measure, math.nan))) for r in self._space.targets]
