"""Recorded runs of the rig, as the columns that a calibration works on."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...scenarios.errors import InputError
from ...scenarios.tables import Table
from ...scenarios.variables import Floats
from .driving import Driving, kind_of_lead, route_number
from .matching import columns_of_scenarios

DISTANCE = "min_dist_with_other_vehicles"
NO_SESSION = -1
_ABSURD = 1e6  # metres or seconds

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recordings:
    """One entry a run. A measure that a table lacks is NaN."""

    values: dict[str, Floats]
    measured: dict[str, Floats]
    session: NDArray[np.intp]  # NO_SESSION where the table names none

    def __len__(self) -> int:
        return len(self.session)

    @property
    def route(self) -> NDArray[np.intp]:
        return route_number(self.values)

    @property
    def has_lead(self) -> NDArray[np.bool_]:
        return self.values["vehicle_in_front"] == 1

    @property
    def lead(self) -> Floats:
        return kind_of_lead(self.values)

    @property
    def speed(self) -> Floats:
        return self.values["vehicle_target_speed"]

    @property
    def collided(self) -> NDArray[np.bool_]:
        return self.measured[DISTANCE] <= 0

    def take(self, rows: Any) -> Self:
        return type(self)(
            {name: numbers[rows] for name, numbers in self.values.items()},
            {name: numbers[rows] for name, numbers in self.measured.items()},
            self.session[rows],
        )


def recordings_from(tables: Sequence[Table]) -> Recordings:
    """Every run with a distance that sim can stage, even at a speed that the space doesn't list."""
    frames = [_usable_rows(table) for table in tables]
    frame = pd.concat(frames, keys=range(len(frames)), names=["table", "line"]).reset_index()
    frame = frame.reindex(
        columns=list(dict.fromkeys([*frame, *Driving.measures, "duration_s", "generator", "repetition"]))
    )
    values, _ = columns_of_scenarios(Driving(), frame[list(tables[0].space.names)].to_dict("records"))
    measured = {name: frame[name].to_numpy(dtype=float) for name in (*Driving.measures, "duration_s")}
    measured = {name: np.where(np.isfinite(numbers), numbers, np.nan) for name, numbers in measured.items()}
    sessions = frame[["table", "generator", "repetition"]].astype(object).fillna("").astype(str)
    session = sessions.groupby(list(sessions), sort=False).ngroup().to_numpy()
    return Recordings(values, measured, np.where(frame["repetition"].isna(), NO_SESSION, session))


def _usable_rows(table: Table) -> pd.DataFrame:
    if DISTANCE not in table.frame:
        raise InputError(f"{table.path}: has no column '{DISTANCE}', which a calibration needs. Add it.")
    _, reasons = columns_of_scenarios(Driving(), table.scenarios())
    unmeasured = ~np.isfinite(table.frame[DISTANCE].to_numpy(dtype=float)) | table.spoilt
    reasons |= dict.fromkeys(np.flatnonzero(unmeasured).tolist(), f"it has no {DISTANCE}.")
    for name in table.frame.columns.intersection([*Driving.measures, "duration_s"]):
        numbers = table.frame[name].to_numpy(dtype=float)
        for row in np.flatnonzero(np.isfinite(numbers) & (np.abs(numbers) > _ABSURD)).tolist():
            reasons[row] = f"{name} is {numbers[row]:g}, which no run can have measured."
    if reasons:
        first = f"line {table.frame.index[min(reasons)]}: {reasons[min(reasons)]}"
        if len(reasons) == len(table):
            raise InputError(f"{table.path}: no row can be used; {first} Check the table.")
        log.warning("%s: of %d rows, set aside %d; first, %s", table.path, len(table), len(reasons), first)
    return table.frame[~np.isin(np.arange(len(table)), list(reasons))]
