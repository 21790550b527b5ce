"""The one reader of tables of scenarios and runs."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from ..errors import InputError, suggestion
from ..history import PackedOutcomes
from ..outcome import Outcome
from ..sources.toml import RESERVED_COLUMNS
from ..space import Space
from ..variables import Flags, Floats, Range, Scenario, Variable
from .cells import typed_frame
from .sheets import Sheet, open_sheet
from .spelling import column_key, title_keys

log = logging.getLogger(__name__)

_OTHER_NAMES = {"technique": "generator", "session": "repetition"}


@dataclass(frozen=True)
class Table:
    """A table's rows, in order.

    `frame` has the variables as values, and whichever of the measures, `test`, `duration_s`, `status`,
    `generator` and `repetition` the file has; its index is the line in the file. In `points`, a value
    outside the space is NaN. `others` has the user's own columns as text, where they were asked for.
    """

    path: Path
    space: Space
    frame: pd.DataFrame
    points: Floats
    others: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def inside(self) -> Flags:
        return np.asarray(~np.isnan(self.points).any(axis=1))

    @property
    def spoilt(self) -> Flags:
        """The rows that have no verdict by their status. A broken requirement is a verdict all the same."""
        return _unjudged(self.frame, self.space, ("error", "invalid"))

    @property
    def invalid(self) -> Flags:
        """The spoilt rows whose scenario could not be set up."""
        return _unjudged(self.frame, self.space, ("invalid",))

    def where(self, keep: Flags) -> Self:
        others = self.others[keep] if len(self.others) else self.others
        return type(self)(self.path, self.space, self.frame[keep], self.points[keep], others)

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
        row, column = np.argwhere(np.isnan(self.points))[0]
        variable = self.space.variables[column]
        value = self.frame[variable.name].tolist()[row]
        return f"line {self.frame.index[row]}: {variable.name} is {value!r}, not {variable.describe()}"

    def usable(self, needed: Sequence[str] = ()) -> Self:
        """The runs inside the space that have the `needed` columns filled in; one warning names the rest."""
        outside = ~self.inside
        unfilled = self.frame[list(needed)].isna().any(axis=1).to_numpy() & ~outside & ~self.spoilt
        reasons = []
        if outside.any():
            reasons.append(f"{outside.sum()} outside the space (first, {self.first_outside()})")
        if unfilled.any():
            first = self.frame.index[unfilled][0]
            reasons.append(f"{unfilled.sum()} without {' or '.join(needed)} (first, line {first})")
        keep = ~(outside | unfilled | self.spoilt)
        if not keep.any():
            causes = "; ".join(reasons) or "all are errors"
            raise InputError(f"{self.path}: no row can be used: {causes}. Check the table and --space.")
        if reasons:
            log.warning("%s: of %d rows, set aside %s.", self.path, len(self), "; ".join(reasons))
        return self if keep.all() else self.where(keep)


def read_table(path: str | Path, space: Space, keep_others: bool = False) -> Table:
    """Read a CSV, TSV, .xlsx or Parquet file with a column for each of the space's variables."""
    path = Path(path).expanduser()
    # A space may have a variable of its own called `session`.
    spellings = _OTHER_NAMES | {name: name for name in (*RESERVED_COLUMNS, *space.measures)}
    spellings |= {alias: v.name for v in space.variables for alias in (v.name, *v.aliases)}
    sheet = open_sheet(path, spellings)
    positions = _find_columns(sheet, space, {column_key(alias): name for alias, name in spellings.items()})
    table = table_from_frame(typed_frame(sheet, space, positions), space, path)
    if not keep_others:
        return table
    rows = dict(open_sheet(path, spellings).rows)
    kept = [at for at, title in enumerate(sheet.header) if title and at not in positions.values()]
    texts = [[rows[line][at] for at in kept] for line in table.frame.index]
    return replace(table, others=pd.DataFrame(texts, table.frame.index, [sheet.header[at] for at in kept]))


def _unjudged(frame: pd.DataFrame, space: Space, statuses: Sequence[str]) -> Flags:
    if "status" not in frame:
        return np.zeros(len(frame), dtype=bool)
    unjudged = frame["status"].isin(statuses).to_numpy()
    for requirement in space.targets:
        if requirement.measure in frame:
            unjudged = unjudged & ~(requirement.margin(frame[requirement.measure].to_numpy(float)) <= 0)
    return np.asarray(unjudged)


def table_from_frame(frame: pd.DataFrame, space: Space, path: Path) -> Table:
    """A table from typed columns. An inactive variable gets its first value, whatever its cell holds."""
    columns = dict(frame.items())
    points = np.empty((len(frame), len(space.names)))
    for column, variable in enumerate(space.variables):
        if variable.name not in columns and variable.size == 1:
            columns[variable.name] = pd.Series(variable.value(variable.low), frame.index)
        points[:, column] = _codes(variable, columns[variable.name])
    points = space.repair(points)
    inside = ~np.isnan(points).any(axis=1)
    for column, variable in enumerate(space.variables):
        values = columns[variable.name]
        if variable.when:
            # Where a deciding value is itself outside the space, the row is kept as it was written.
            reset = ~space.active(points, column) & (values.isna().to_numpy() | inside)
            values = values.astype(object).mask(reset, variable.value(variable.low))
        if (empty := values.isna() & ~_unjudged(frame, space, ("error", "invalid"))).any():
            raise InputError(
                f"{path}, line {empty.idxmax()}: {variable.name} is empty. It must be {variable.describe()}."
            )
        columns[variable.name] = _plain_column(values)
    return Table(path, space, pd.DataFrame(columns, frame.index, copy=False), points)


def _plain_column(values: pd.Series) -> pd.Series:
    """The narrowest type that changes no value: 1 stays 1 in a column that also holds 2.5."""
    if values.dtype == object and len(set(map(type, values.to_numpy()))) == 1:
        return values.infer_objects()
    return values


def _codes(variable: Variable, values: pd.Series) -> Floats:
    if isinstance(variable, Range) and not variable.integer and values.dtype == float:
        return np.asarray(values.where(values.between(variable.low, variable.high)))
    listed = values.tolist()
    codes = {value: variable.code(value) for value in set(listed)}
    return np.fromiter(map(codes.__getitem__, listed), float, len(listed))


def _find_columns(sheet: Sheet, space: Space, names_by_key: Mapping[str, str]) -> dict[str, int]:
    place = f"{sheet.path}, line {sheet.header_line}"
    claims: dict[str, list[tuple[bool, int]]] = {}
    for position, title in enumerate(sheet.header):
        keys = title_keys(title)
        if key := next((key for key in keys if key in names_by_key), None):
            # A backend's own measure may be called `session`, so a roundabout name gives way to a plain one.
            roundabout = key != keys[0] or _OTHER_NAMES.get(key) == names_by_key[key]
            claims.setdefault(names_by_key[key], []).append((roundabout, position))
    positions = {}
    for name, claimed in claims.items():
        (roundabout, position), *rivals = sorted(claimed)
        if rivals and rivals[0][0] == roundabout:
            first, second = sheet.header[position], sheet.header[rivals[0][1]]
            raise InputError(f"{place}: the columns '{first}' and '{second}' both mean {name}. Remove one.")
        positions[name] = position
    missing = [v.name for v in space.variables if v.name not in positions and v.size > 1]
    if not positions and any(
        column_key(p) in names_by_key for p in re.split(r"[,;\s]", sheet.header[0])[:99]
    ):
        raise InputError(
            f"{place}: the whole header stands in one cell. Separate the columns with commas, semicolons or "
            "tabs; in a spreadsheet, use Text to Columns."
        )
    if len(missing) > 3 or not positions:
        raise InputError(
            f"{place}: lacks {len(missing)} variables of the space '{space.name}', such as "
            f"{', '.join(missing[:3])}. Name the table's own space with --space, or add the columns."
        )
    if missing:
        others = [title for title in sheet.header if column_key(title) not in names_by_key]
        advice = suggestion(missing[0], others).split(" Choose")[0]
        remedy = f"{advice} Then rename it." if advice.startswith("Did") else "Add it, or check --space."
        raise InputError(f"{place}: has no column '{missing[0]}', which '{space.name}' needs. {remedy}")
    unclaimed = {
        column_key(title): title for at, title in enumerate(sheet.header) if at not in positions.values()
    }
    for name in space.names:
        if name not in positions and (near := get_close_matches(column_key(name), unclaimed, 1, 0.8)):
            raise InputError(f"{place}: the column '{unclaimed[near[0]]}' is nearly '{name}'. Rename it.")
    return positions
