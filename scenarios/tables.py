"""The one reader of tables of scenarios and runs."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow

from .columns import column_names, narrowest, typed_columns
from .errors import InputError
from .history import PackedOutcomes
from .io.sheets import open_sheet
from .outcome import Outcome
from .space import Space
from .variables import Flags, Floats, Range, Scenario, Variable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Table:
    """A table's rows, in order.

    `frame` has the variables as values, and whichever of the measures, `test`, `duration_s`, `status`,
    `generator` and `repetition` the file has; its index is the line in the file, or JSON's record. In
    `points`, a value outside the space is NaN, as is one that a spoilt row lacks. `others` has the user's
    own columns as text, where they were asked for. `remarks` has whichever of `signature` and `avoidable`
    the file has, and `labelled` names the variables that it gives by their labels.
    """

    path: Path
    space: Space
    frame: pd.DataFrame
    points: Floats
    others: pd.DataFrame = field(default_factory=pd.DataFrame)
    remarks: pd.DataFrame = field(default_factory=pd.DataFrame)
    labelled: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def inside(self) -> Flags:
        inside = np.asarray(~np.isnan(self.points).any(axis=1))
        if self.space.constraints:
            inside[inside] = self.space.allows(self.points[inside])
        return inside

    @property
    def spoilt(self) -> Flags:
        """The rows that have no verdict by their status. A broken requirement is a verdict all the same."""
        return _unjudged(self.frame, self.space)

    @property
    def invalid(self) -> Flags:
        """The spoilt rows whose scenario could not be set up."""
        return _unjudged(self.frame, self.space, ("invalid",))

    def where(self, keep: Flags) -> Self:
        others, remarks = (part[keep] if len(part) else part for part in (self.others, self.remarks))
        return replace(self, frame=self.frame[keep], points=self.points[keep], others=others, remarks=remarks)

    def scenarios(self) -> list[Scenario]:
        columns = [self.frame[name].tolist() for name in self.space.names]
        return [dict(zip(self.space.names, row, strict=True)) for row in zip(*columns, strict=True)]

    def outcomes(self) -> list[Outcome]:
        names = [name for name in self.space.measures if name in self.frame]
        numbers = self.frame.reindex(columns=[*names, "duration_s"]).to_numpy(dtype=float).tolist()
        outcomes = []
        for scenario, (*values, duration), spoilt in zip(self.scenarios(), numbers, self.spoilt, strict=True):
            measures = {n: v for n, v in zip(names, values, strict=True) if not (spoilt or math.isnan(v))}
            error = "recorded as an error" if spoilt else None
            outcomes.append(Outcome(scenario, measures, None if math.isnan(duration) else duration, error))
        return outcomes

    def packed(self) -> PackedOutcomes:
        """The outcomes of a `usable` table, for one that may be large."""
        numbers = self.frame.reindex(columns=[*self.space.measures, "duration_s"]).to_numpy(dtype=float)
        return PackedOutcomes(self.space, self.points, numbers)

    def require_targets(self) -> None:
        for requirement in self.space.targets:
            if requirement.measure not in self.frame:
                raise InputError(
                    f"{self.path}: has no column '{requirement.measure}', which the targeted requirement "
                    f"{requirement.name} needs. Add the column, or choose another --target."
                )

    def first_outside(self) -> str:
        """Says which value puts the first such row outside the space."""
        row = np.flatnonzero(~self.inside)[0]
        if not np.isnan(self.points[row]).any():
            return f"{_place(self.frame, row)}: {self.space.breach(self.points[row])}"
        column = int(np.isnan(self.points[row]).argmax())
        variable = self.space.variables[column]
        value = self.frame[variable.name].tolist()[row]
        return f"{_place(self.frame, row)}: {variable.name} is {value!r}, not {variable.describe()}"

    def usable(self, needed: Sequence[str] = ()) -> Self:
        """The runs inside the space that have the `needed` columns filled in; one warning names the rest."""
        spoilt = self.spoilt
        outside = ~self.inside & ~spoilt
        unfilled = self.frame[list(needed)].isna().any(axis=1).to_numpy() & ~outside & ~spoilt
        reasons = []
        if outside.any():
            reasons.append(
                f"{outside.sum()} outside the space (first, {self.where(outside).first_outside()})"
            )
        if unfilled.any():
            first = _place(self.frame, unfilled.argmax())
            reasons.append(f"{unfilled.sum()} without {' or '.join(needed)} (first, {first})")
        keep = ~(outside | unfilled | spoilt)
        if not keep.any():
            causes = "; ".join(reasons) or "all are errors"
            raise InputError(f"{self.path}: no row can be used: {causes}. Check the table and --space.")
        if reasons:
            log.warning("%s: of %d rows, set aside %s.", self.path, len(self), "; ".join(reasons))
        return self if keep.all() else self.where(keep)


def read_table(path: str | Path, space: Space, keep_others: bool = False) -> Table:
    """Read a CSV, TSV, .xlsx, Parquet or JSON file with a column for each of the space's variables."""
    path = Path(path).expanduser()
    frame, others, remarks, labelled = typed_columns(
        open_sheet(path, column_names(space)), space, keep_others
    )
    pyarrow.default_memory_pool().release_unused()  # the cells' text
    return replace(table_from_frame(frame, space, path), others=others, remarks=remarks, labelled=labelled)


def table_from_frame(frame: pd.DataFrame, space: Space, path: Path) -> Table:
    """A table from typed columns. An inactive variable gets its first value, whatever its cell holds."""
    columns = dict(frame.items())
    points = np.empty((len(frame), len(space.names)))
    for column, variable in enumerate(space.variables):
        if variable.name not in columns and variable.size == 1:
            columns[variable.name] = pd.Series(variable.value(variable.low), frame.index)
        points[:, column] = _codes(variable, columns[variable.name])
    points = space.repair(points)
    inside, spoilt = ~np.isnan(points).any(axis=1), _unjudged(frame, space)
    for column, variable in enumerate(space.variables):
        values, first = columns[variable.name], variable.value(variable.low)
        if variable.when:
            # Where a deciding value is itself outside the space, the row is kept as it was written.
            reset = ~space.active(points, column) & (values.isna().to_numpy() | inside)
            if (values[reset] != first).any():
                values = values.astype(object).mask(reset, first)
        if (empty := values.isna().to_numpy() & ~spoilt).any():
            place = f"{path}, {_place(frame, empty.argmax())}"
            raise InputError(f"{place}: {variable.name} is empty. It must be {variable.describe()}.")
        columns[variable.name] = narrowest(values)
    return Table(path, space, pd.DataFrame(columns, frame.index, copy=False), points)


def _codes(variable: Variable, values: pd.Series) -> Floats:
    if isinstance(variable, Range) and not variable.integer and values.dtype == float:
        return np.asarray(values.where(values.between(variable.low, variable.high)))
    positions, different = pd.factorize(values)
    return np.array([*map(variable.code, different.tolist()), math.nan])[positions]


def _unjudged(frame: pd.DataFrame, space: Space, statuses: Sequence[str] = ("error", "invalid")) -> Flags:
    if "status" not in frame:
        return np.zeros(len(frame), dtype=bool)
    unjudged = frame["status"].isin(statuses).to_numpy()
    for requirement in space.targets:
        if requirement.measure in frame:
            unjudged = unjudged & ~(requirement.margin(frame[requirement.measure].to_numpy(float)) <= 0)
    return np.asarray(unjudged)


def _place(frame: pd.DataFrame, row: int | np.integer) -> str:
    return f"{frame.index.name or 'line'} {frame.index[row]}"
