"""The one reader of tables of scenarios and runs."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from .errors import InputError, suggestion
from .outcome import STATUSES, Outcome
from .packed import PackedOutcomes
from .sheets import Row, Sheet, open_sheet
from .space import Space
from .space_file import RESERVED_COLUMNS
from .spelling import (
    DecimalMark,
    column_key,
    decimal_evidence,
    fold,
    is_blank,
    parse_number,
    parse_value,
    takes_numbers,
    unescape_formula,
)
from .variables import Flags, Floats, Range, Scenario, Variable

log = logging.getLogger(__name__)

_OTHER_NAMES = {"technique": "generator", "session": "repetition"}
_ROWS_PER_CHUNK = 50_000


@dataclass(frozen=True)
class Table:
    """A table's rows, in order.

    `frame` has the variables as values, and whichever of the measures, `test`, `duration_s`, `status`,
    `generator` and `repetition` the file has; its index is the line in the file. In `points`, a value
    outside the space is NaN.
    """

    path: Path
    space: Space
    frame: pd.DataFrame
    points: Floats

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def inside(self) -> Flags:
        return np.asarray(~np.isnan(self.points).any(axis=1))

    @property
    def spoilt(self) -> Flags:
        """The rows that record an error of the rig."""
        if "status" not in self.frame:
            return np.zeros(len(self), dtype=bool)
        return (self.frame["status"] == "error").to_numpy()

    def where(self, keep: Flags) -> Self:
        return type(self)(self.path, self.space, self.frame[keep], self.points[keep])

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
        return self.where(keep)


def read_table(path: str | Path, space: Space) -> Table:
    """Read a CSV, TSV or .xlsx file with a column for each of the space's variables."""
    path = Path(path).expanduser()
    spellings = _OTHER_NAMES | {name: name for name in (*RESERVED_COLUMNS, *space.measures)}
    spellings |= {alias: v.name for v in space.variables for alias in (v.name, *v.aliases)}
    sheet = open_sheet(path, spellings)
    positions = _find_columns(sheet, space, {column_key(alias): name for alias, name in spellings.items()})

    frames = []
    decimal: DecimalMark | None = None
    for rows in _chunks(sheet.rows):
        lines = [line for line, _ in rows]
        cells = {name: [row[position] for _, row in rows] for name, position in positions.items()}
        decimal = decimal or _decimal_mark(sheet, space, cells)
        frames.append(_ChunkParser(path, space, decimal, lines).parse(cells))
    if not frames:
        raise InputError(f"{path}: has a header but no rows. Add one row per test.")
    return table_from_frame(pd.concat(frames), space, path)


def table_from_frame(frame: pd.DataFrame, space: Space, path: Path) -> Table:
    """A table from typed columns. An inactive variable gets its first value, whatever its cell holds."""
    frame = frame.copy(deep=False)
    for variable in space.variables:
        if variable.name not in frame and variable.size == 1:
            frame[variable.name] = variable.value(variable.low)
    codes = np.column_stack([_codes(variable, frame[variable.name]) for variable in space.variables])
    points = space.repair(codes)
    for column, variable in enumerate(space.variables):
        values = frame[variable.name]
        if variable.when:
            # Where a deciding value is itself outside the space, the row is kept as it was written.
            reset = ~space.active(points, column) & (values.isna().to_numpy() | ~np.isnan(points).any(axis=1))
            values = values.astype(object).mask(reset, variable.value(variable.low))
        if values.isna().any():
            line = values.index[values.isna()][0]
            raise InputError(
                f"{path}, line {line}: {variable.name} is empty. It must be {variable.describe()}."
            )
        frame[variable.name] = _plain_column(values)
    return Table(path, space, frame, points)


def _plain_column(values: pd.Series) -> pd.Series:
    """The narrowest type that changes no value: 1 stays 1 in a column that also holds 2.5."""
    if values.dtype == object and len(set(map(type, values))) == 1:
        return values.infer_objects()
    return values


def _codes(variable: Variable, values: pd.Series) -> Floats:
    positions, different = pd.factorize(values)
    return np.array([*map(variable.code, different.tolist()), math.nan])[positions]


def _chunks(rows: Iterator[Row]) -> Iterator[list[Row]]:
    while chunk := list(islice(rows, _ROWS_PER_CHUNK)):
        yield chunk


def _find_columns(sheet: Sheet, space: Space, names_by_key: Mapping[str, str]) -> dict[str, int]:
    place = f"{sheet.path}, line {sheet.header_line}"
    positions: dict[str, int] = {}
    for position, title in enumerate(sheet.header):
        name = names_by_key.get(column_key(title))
        if name in positions:
            first = sheet.header[positions[name]]
            raise InputError(f"{place}: the columns '{first}' and '{title}' both mean {name}. Remove one.")
        if name is not None:
            positions[name] = position
    missing = [v.name for v in space.variables if v.name not in positions and v.size > 1]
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
    return positions


def _decimal_mark(sheet: Sheet, space: Space, cells: Mapping[str, list[str]]) -> DecimalMark:
    numeric = [*space.measures, "duration_s", *(v.name for v in space.variables if takes_numbers(v))]
    texts = dict.fromkeys(text for name in numeric for text in cells.get(name, ()))
    if not any("," in text for text in texts) and sheet.delimiter != ";":
        return "."
    proven, doubtful = decimal_evidence(texts)
    if proven:
        return "." if "." in proven else ","
    if doubtful:
        raise InputError(
            f"{sheet.path}: '{doubtful[0]}' may hold a decimal mark or a thousands separator, and no other "
            "number settles which. Write it with a fourth decimal, or without the separator."
        )
    return "."


@dataclass(frozen=True)
class _ChunkParser:
    """Turns text cells into typed columns, parsing each different text once."""

    path: Path
    space: Space
    decimal: DecimalMark
    lines: list[int]

    def parse(self, cells: Mapping[str, list[str]]) -> pd.DataFrame:
        return pd.DataFrame({name: self._column(name, texts) for name, texts in cells.items()}, self.lines)

    def _column(self, name: str, texts: list[str]) -> Any:
        if name in self.space.names:
            variable = self.space.variables[self.space.column(name)]
            if isinstance(variable, Range) and not variable.integer:
                return self._numbers(name, texts)
            values = self._each(name, texts, lambda text: self._value(variable, text))
            return _plain_column(pd.Series(values, self.lines, dtype=object))
        if name == "status":
            return self._each(name, texts, self._status)
        if name in ("generator", "repetition", "test"):
            return pd.Series(self._each(name, texts, self._name), self.lines, dtype=object)
        numbers = self._numbers(name, texts)
        if name == "duration_s" and (wrong := (numbers < 0) | np.isinf(numbers)).any():
            raise self._refusal(name, texts, texts[int(wrong.argmax())], "a time in seconds, 0 or more")
        return numbers

    def _numbers(self, name: str, texts: list[str]) -> Floats:
        if self.decimal == ".":
            try:
                return np.array(texts, dtype=float)
            except ValueError:
                pass  # blanks or other spellings, which the slower parser knows
        return np.array(self._each(name, texts, self._number), dtype=float)

    def _each(self, name: str, texts: list[str], parse: Callable[[str], Any]) -> list[Any]:
        parsed = {}
        for text in dict.fromkeys(texts):
            try:
                parsed[text] = parse(text)
            except ValueError as expectation:
                raise self._refusal(name, texts, text, str(expectation)) from None
        return [parsed[text] for text in texts]

    def _refusal(self, name: str, texts: list[str], text: str, expected: str) -> InputError:
        line = self.lines[texts.index(text)]
        return InputError(f"{self.path}, line {line}: {name} is {text[:60]!r}. It must be {expected}.")

    def _number(self, text: str) -> float:
        number = math.nan if is_blank(text) else parse_number(text, self.decimal)
        if number is None:
            raise ValueError(f"a plain number, with '{self.decimal}' as the decimal mark like the others")
        return number

    def _value(self, variable: Variable, text: str) -> object:
        value = parse_value(variable, text, self.decimal)
        if isinstance(value, str) and math.isnan(variable.code(value)):
            if is_blank(text):
                return None
            if takes_numbers(variable):
                raise ValueError(variable.describe())
        return value

    def _name(self, text: str) -> int | str | None:
        number = parse_number(text, self.decimal)
        if number is not None and number.is_integer() and any(map(str.isdigit, text)):
            return int(number)
        return " ".join(unescape_formula(text).split()) or None

    @staticmethod
    def _status(text: str) -> str | None:
        # Other tools have a status column too; only "error" changes what a row means.
        return fold(text) if fold(text) in STATUSES else None
