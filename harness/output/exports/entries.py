"""A record's tests one by one, as plain values."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ....scenarios.outcome import Status
from ....scenarios.sources.toml import RESERVED_COLUMNS
from ....scenarios.space import Space
from ....scenarios.variables import Scenario
from ...results.record import Record
from ..provenance import public

_CELLS_PER_CHUNK = 500_000
_DETAILS = ["seed", "error", "tries", "troubles", "mode", "avoidable", "signature"]
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class ExportedTest:
    """The fields are the keys of a test in JSON. A table may lack the seed and the duration."""

    test: int | str | None
    generator: str
    repetition: int | str
    status: Status
    duration_s: float | None
    scenario: Scenario
    measures: dict[str, float]
    seed: int | None
    error: str | None
    tries: int
    troubles: tuple[str, ...]  # the messages of the tries that the rig spoilt
    mode: int | None
    avoidable: bool | None
    signature: str | None

    def breaches(self, space: Space) -> dict[str, str]:
        """A sentence for each requirement that the test broke, of those that a gate holds."""
        return {
            r.name: f"{r.name}: {r.formula.text} does not hold (robustness {value:g})"
            if r.formula
            else f"{r.name}: {r.measure} is {value:g}, not {r.bound}"
            for r in space.requirements
            if r.name in (*space.target, *space.gate)
            and r.margin(value := self.measures.get(r.measure, math.nan)) <= 0
        }


def entries(record: Record) -> Iterator[ExportedTest]:
    names = record.space.names
    measured = record.tests.columns.drop([*names, *RESERVED_COLUMNS]).tolist()
    step = max(_CELLS_PER_CHUNK // record.tests.shape[1], 1)
    for start in range(0, len(record.tests), step):
        tests, details = record.tests.iloc[start : start + step], record.details.iloc[start : start + step]
        for own, values, numbers, how in zip(
            _rows(tests[["test", "generator", "repetition", "status", "duration_s"]]),
            _rows(tests[list(names)]),
            _rows(tests[measured]),
            _rows(details.reindex(columns=_DETAILS)),
            strict=True,
        ):
            test, generator, repetition, status, duration_s = own
            measures = {name: n for name, n in zip(measured, numbers, strict=True) if n is not None}
            scenario = dict(zip(names, values, strict=True))
            yield ExportedTest(test, generator, repetition, status, duration_s, scenario, measures, *how)


def origin(record: Record) -> dict[str, str | None]:
    """What ran the tests. A table does not tell."""
    plan = record.plan
    if plan is None:
        return dict.fromkeys(("backend", "driver", "label"))
    driver = plan.rig.driver and public(plan.rig.driver)
    return {
        "backend": public(plan.rig.backend.use),
        "driver": driver,
        "label": plan.label and public(plan.label),
    }


def only(record: Record, rows: np.ndarray) -> Record:
    """The record with the tests at these positions, in this order."""
    tests, details = (frame.iloc[rows].reset_index(drop=True) for frame in (record.tests, record.details))
    return replace(record, tests=tests, details=details, points=record.points[rows])


def xml_text(value: object) -> str:
    """XML 1.0 has no way to write most control characters, so they are spelt out, as in \\x1b."""
    return _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], str(value))


def _rows(frame: pd.DataFrame) -> list[list[Any]]:
    """Each value keeps its column's type, and a missing one is None."""
    cells = frame.astype(object).to_numpy(copy=True)
    cells[pd.isna(cells)] = None
    return list(cells.tolist())
