"""What a sheet's columns mean in a space, and their cells as values."""

import logging
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as arrow
import pyarrow.compute as compute

from .errors import InputError, suggestion
from .io import spelling
from .io.sheets import Sheet
from .io.spelling import (
    RESERVED_COLUMNS,
    column_key,
    fold,
    is_blank,
    title_keys,
    unescape_formula,
    units_of,
    without_unit,
)
from .space import Space
from .variables import Categorical, Floats, Range, Variable

log = logging.getLogger(__name__)

_OTHER_NAMES = {"technique": "generator", "session": "repetition"}
#: Optuna's columns and those of our JSON export. A variable of such a name stands in `params_…` or `scenario.…`.
_TOOLS_OWN = (
    "number",
    "value",
    "duration",
    "state",
    "seed",
    "error",
    "tries",
    "troubles",
    "mode",
    "avoidable",
    "signature",
)
_STATE_COLUMNS = ("state", "trial_status")
_TRIAL_STATES = {"complete", "fail", "pruned", "running", "waiting"}
#: What a word in a column of statuses says of its run. The first that fits counts.
_STATUS_WORDS = {
    "violation": "violation",
    "invalid": "invalid",
    "pass": "pass(ed)?|ok(ay)?|succe(ss(ful)?|eded)|completed?|done|finished|terminated|valid|safe|good"
    "|no_(errors?|crash|collision|violation)",
    "unfinished": "pruned|running|waiting|pending|queued|scheduled|paused|early_stopped|abandoned",
    "error": ".*(error|fail|crash|time_?d?_?out|abort|kill|cancel|except|interrupt|skip|incomplete|not_).*|err|oom",
}
_CELLS_SEARCHED_AT_ONCE = 20_000


class TypedColumns(NamedTuple):
    frame: pd.DataFrame  # those that mean something in the space
    others: pd.DataFrame  # on request the user's own, as text
    remarks: pd.DataFrame  # whichever of `signature` and `avoidable` there are
    labelled: frozenset[str]  # the variables that are given by their labels


def column_names(space: Space) -> dict[str, str]:
    """Each title that a table may use, and the name that it stands for."""
    # A space may have a variable of its own called `session`.
    names = _OTHER_NAMES | {name: name for name in (*RESERVED_COLUMNS, *space.measures)}
    return names | {alias: v.name for v in space.variables for alias in (v.name, *v.aliases)}


def typed_columns(sheet: Sheet, space: Space, keep_others: bool) -> TypedColumns:
    positions = _find_columns(sheet, space)
    # A row below the header may repeat the units in the columns' names.
    for line, cells in sheet.where(np.arange(len(sheet.lines)) == 0).rows:
        filled = {name: fold(cells[at]).strip("()[]") for name, at in positions.items()}
        if (units := [text in units_of(name) for name, text in filled.items() if not is_blank(text)]) and all(
            units
        ):
            sheet = sheet.where(sheet.lines > line)
    if not len(sheet.lines):
        raise InputError(f"{sheet.path}: has a header but no rows. Add one row per test.")
    reader = _Reader(sheet, space, positions)
    frame = reader.frame()
    kept = [at for at in range(len(sheet.header)) if keep_others and at not in reader.used]
    others = {at: reader.each(at, unescape_formula) for at in kept}
    titles = {at: unescape_formula(sheet.header[at]) for at in kept if sheet.header[at] or any(others[at])}
    if positions.get("status") in titles:  # of the user's own making, and it must not pass for ours later
        titles[positions["status"]] += " (given)"
    own = pd.DataFrame({at: others[at] for at in titles}, frame.index, dtype=object)
    remarks = pd.DataFrame(reader.remarks(), frame.index, dtype=object)
    return TypedColumns(frame, own.set_axis(list(titles.values()), axis=1), remarks, reader.labelled())


def narrowest(values: pd.Series) -> pd.Series:
    """The narrowest type that changes no value: 1 stays 1 in a column that also holds 2.5."""
    if values.dtype == object and len(set(map(type, values.to_numpy()))) == 1:
        return values.infer_objects()
    return values


def _find_columns(sheet: Sheet, space: Space) -> dict[str, int]:
    place = sheet.path if sheet.from_json else f"{sheet.path}, line {sheet.header_line}"
    names = {column_key(title): name for title, name in column_names(space).items()}
    claims: dict[str, list[tuple[int, int]]] = {}
    for position, title in enumerate(sheet.header):
        keys = title_keys(title, sheet.from_json)
        if key := next((key for key in keys if key in names), None):
            # A backend's own measure may be called `session`, so a roundabout name gives way to a plain one.
            if key == keys[0]:
                rank = 3 if _OTHER_NAMES.get(key) == names[key] else 2 if key in _TOOLS_OWN else 0
            else:
                rank = 1 if keys[0].startswith(("params", "scenario.", "measures.")) else 3
            claims.setdefault(names[key], []).append((rank, position))
    positions = {}
    for name, claimed in claims.items():
        (rank, positions[name]), *rivals = sorted(claimed)
        if rivals and rivals[0][0] == rank:
            first, second = sheet.header[positions[name]], sheet.header[rivals[0][1]]
            raise InputError(f"{place}: the columns '{first}' and '{second}' both mean {name}. Remove one.")
    if not positions and any(column_key(part) in names for part in re.split(r"[,;\s]", sheet.header[0])[:99]):
        raise InputError(
            f"{place}: the whole header stands in one cell. Separate the columns with commas, semicolons or "
            "tabs; in a spreadsheet, use Text to Columns."
        )
    missing = [v.name for v in space.variables if v.name not in positions and v.size > 1]
    if len(missing) > 3 or not positions:
        raise InputError(
            f"{place}: lacks {len(missing)} variables of the space '{space.name}', such as "
            f"{', '.join(missing[:3])}. Name the table's own space with --space, or add the columns."
        )
    others = [title for title in sheet.header if names.keys().isdisjoint(title_keys(title, sheet.from_json))]
    if missing:
        advice = suggestion(missing[0], others).split(" Choose")[0]
        remedy = f"{advice} Then rename it." if advice.startswith("Did") else "Add it, or check --space."
        raise InputError(f"{place}: has no column '{missing[0]}', which '{space.name}' needs. {remedy}")
    for name in (name for name in space.names if name not in positions):
        if near := next(
            (title for title in others if spelling.is_nearly(title, name, sheet.from_json)), None
        ):
            raise InputError(
                f"{place}: the column '{near}' is nearly the variable '{name}', which has no column. "
                f"Spell it '{name}' or, if it means something else, give it a name less alike."
            )
    return positions


class _Reader:
    """Plain numbers are cast at once. Every other text is parsed once, however often it stands in its column."""

    def __init__(self, sheet: Sheet, space: Space, positions: Mapping[str, int]) -> None:
        self._sheet, self._space, self._positions = sheet, space, positions
        self._names = {at: name for name, at in positions.items()}
        self.used = set(self._names)
        self._spare = {column_key(title): at for at, title in enumerate(sheet.header) if at not in self.used}
        self._decimal = self._decimal_mark()

    def frame(self) -> pd.DataFrame:
        variables = {variable.name: variable for variable in self._space.variables}
        columns: dict[str, Any] = {}
        for name, at in self._positions.items():
            if name in variables:
                columns[name] = self._values(variables[name], at)
            elif name in ("generator", "repetition", "test"):
                named = self.each(at, _text) if name == "generator" else self._numbers_or_texts(at)
                if pd.notna(named[0]) or pd.notna(named).any():  # an empty one is as good as none
                    columns[name] = named
            elif name != "status":
                columns[name] = self._numbers(at)
        if (
            "duration_s" in columns
            and (wrong := (columns["duration_s"] < 0) | np.isinf(columns["duration_s"])).any()
        ):
            raise self._refusal(self._positions["duration_s"], wrong.argmax(), "a time in seconds, 0 or more")
        if any(column_key(title).startswith("params_") for title in self._sheet.header):
            columns = self._of_trials() | columns
        self._add_statuses(columns)
        index = pd.Index(self._sheet.lines, name="record" if self._sheet.from_json else None)
        series = {
            name: pd.Series(values, index, values.dtype, copy=False) for name, values in columns.items()
        }
        return pd.DataFrame(series, index, copy=False)

    def remarks(self) -> dict[str, Any]:
        """Where the space or the rig has taken such a name, an export's column ends in _."""
        return {
            name: self.each(at, parse)
            for name, parse in (("signature", _text), ("avoidable", _truth))
            if (at := self._spare.get(f"{name}_", self._spare.get(name))) is not None
        }

    def labelled(self) -> frozenset[str]:
        return frozenset(
            v.name
            for v in self._space.variables
            if isinstance(v, Categorical) and v.labels and v.name in self._positions
            if {*map(fold, self._sheet.cells[self._positions[v.name]].unique().to_pylist())}
            & {*map(fold, v.labels)} - {fold(str(value)) for value in v.values}
        )

    def each(
        self, at: int, parse: Callable[[str], Any], rows: np.ndarray | None = None, plain: bool = False
    ) -> Any:
        """The column's cells, or those in `rows`, parsed. `plain`: of the narrowest type."""
        column = self._sheet.cells[at] if rows is None else self._sheet.cells[at].take(rows)
        encoded = column.dictionary_encode().combine_chunks()
        positions = encoded.indices.to_numpy()
        parsed = np.full(len(encoded.dictionary), None)
        for position, text in enumerate(encoded.dictionary.to_pylist()):
            try:
                parsed[position] = parse(text)
            except ValueError as expectation:
                for row in np.flatnonzero(positions == position)[
                    :1
                ]:  # Parquet may list texts that no row has
                    raise self._refusal(at, row if rows is None else rows[row], str(expectation)) from None
        return (narrowest(pd.Series(parsed, dtype=object)).array if plain else parsed).take(positions)

    def _refusal(self, at: int, row: int, expected: str) -> InputError:
        sheet = self._sheet
        place = f"{sheet.path}, {'record' if sheet.from_json else 'line'} {sheet.lines[row]}"
        text = sheet.cells[at][int(row)].as_py()
        return InputError(f"{place}: {self._names[at]} is {text[:60]!r}. It must be {expected}.")

    def _decimal_mark(self) -> spelling.DecimalMark:
        """That of the first numbers that prove one."""
        space, sheet = self._space, self._sheet
        doubtful: list[str] = []
        numeric = [
            *space.measures,
            "duration_s",
            *(v.name for v in space.variables if spelling.takes_numbers(v)),
        ]
        columns = [(sheet.cells[self._positions[n]], units_of(n)) for n in numeric if n in self._positions]
        step = max(_CELLS_SEARCHED_AT_ONCE // (len(columns) or 1), 100)
        for start in range(0, len(sheet.lines), step):
            parts = ((column.slice(start, step).unique().to_pylist(), units) for column, units in columns)
            marked = [(text, units) for texts, units in parts for text in texts if "." in text or "," in text]
            if (
                marked
                and not doubtful
                and sheet.delimiter != ";"
                and not any("," in text for text, _ in marked)
            ):
                return "."
            proven, unsure = spelling.decimal_evidence(without_unit(text, units) for text, units in marked)
            if proven:
                return "." if "." in proven else ","
            doubtful = doubtful or unsure
        if doubtful:
            raise InputError(
                f"{sheet.path}: '{doubtful[0]}' may hold a decimal mark or a thousands separator, and no "
                "other number settles which. Write it with a fourth decimal, or without the separator."
            )
        return "."

    def _numbers(self, at: int) -> Floats:
        column, units = self._sheet.cells[at], units_of(self._names[at])

        def number(text: str) -> float:
            found = (
                math.nan
                if is_blank(text)
                else spelling.parse_number(without_unit(text, units), self._decimal)
            )
            if found is None:
                raise ValueError(
                    f"a plain number, with '{self._decimal}' as the decimal mark like the others"
                )
            return found

        if arrow.types.is_dictionary(column.type):
            return np.asarray(self.each(at, number), dtype=float)
        if self._decimal == ".":
            with suppress(arrow.ArrowInvalid):
                filled = compute.not_equal(column, "")
                whole = column if compute.all(filled).as_py() else compute.if_else(filled, column, None)
                return _floats(whole)
        is_plain = compute.match_substring_regex(
            column, rf"^ *-?\d+([{self._decimal}]\d+)?([eE][+-]?\d+)? *$"
        )
        plain = compute.replace_substring(
            compute.ascii_trim_whitespace(compute.if_else(is_plain, column, "0")), ",", "."
        )
        numbers, rest = _floats(plain), np.flatnonzero(~is_plain.to_numpy())
        numbers[rest] = self.each(at, number, rest)
        return numbers

    def _values(self, variable: Variable, at: int) -> Any:
        if isinstance(variable, Range) and not variable.integer:
            numbers = self._numbers(at)
            beyond = np.flatnonzero((numbers < variable.low) | (numbers > variable.high))
            codes = np.array([variable.code(number) for number in numbers[beyond].tolist()])
            numbers[beyond] = np.where(np.isnan(codes), numbers[beyond], codes)
            return numbers
        read = spelling.ValueReader(variable)

        def value(text: str) -> object:
            found = read(text, self._decimal)
            if isinstance(found, str) and math.isnan(variable.code(found)):
                if is_blank(text):
                    return None
                if spelling.takes_numbers(variable):
                    raise ValueError(variable.describe())
            return found

        return self.each(at, value, plain=True)

    def _numbers_or_texts(self, at: int) -> Any:
        def number_or_text(text: str) -> int | str | None:
            number = spelling.parse_number(text, self._decimal) if any(map(str.isdigit, text)) else None
            if number is not None and number.is_integer() and abs(number) < 2**53:
                return int(number)
            return " ".join(unescape_formula(text).split()) or None

        with suppress(arrow.ArrowException):
            if compute.all(compute.ascii_is_decimal(self._sheet.cells[at])).as_py():
                return self._sheet.cells[at].cast("int64").to_numpy()
        return self.each(at, number_or_text)

    def _of_trials(self) -> dict[str, Any]:
        """Optuna's numbers and durations. A workbook or JSON has a duration without its unit, but the times too."""
        texts = {
            key: self.each(at, str) for key, at in self._spare.items() if re.match("duration|datetime_", key)
        }
        columns = {"test": self._numbers_or_texts(self._spare["number"])} if "number" in self._spare else {}
        with suppress(KeyError, ValueError, TypeError, OverflowError):
            if any(":" in text or text.startswith("P") for text in texts.get("duration", ())):
                durations = pd.to_timedelta(texts["duration"])
            else:
                start, end = (texts[f"datetime_{moment}"] for moment in ("start", "complete"))
                durations = _moments(end) - _moments(start)
            seconds = durations.total_seconds().to_numpy()
            columns["duration_s"] = np.where(seconds >= 0, seconds, math.nan)
        return columns

    def _add_statuses(self, columns: dict[str, Any]) -> None:
        """A word that is not known to mean a finished run is no proof of one."""
        measured = columns.keys() & self._space.measures
        spare = (self._spare.get(key) for key in _STATE_COLUMNS)
        for at in (at for at in (self._positions.get("status"), *spare) if at is not None):
            words = {text: _status_word(text) for text in self._sheet.cells[at].unique().to_pylist()}
            meanings = {word: _meaning(word) for word in words.values() if word}
            is_status = at in self._names
            if not all(meanings.values()):
                self.used.discard(at)
            if not any(meanings.values()) and (not is_status or len(meanings) < 2):
                continue  # it tells of something else, such as a review
            if meanings.keys() <= _TRIAL_STATES and (not is_status or "complete" in meanings):
                meanings["fail"] = "unfinished"  # elsewhere, it may be the test that failed
            unknown = [text for text, word in words.items() if word and not meanings[word]]
            if unknown and measured:
                log.warning(
                    "%s: %r under '%s' is not known to mean a finished run, so no such row counts as a pass. "
                    "If they did finish, rename the column.",
                    *(self._sheet.path, unknown[0][:60], self._sheet.header[at]),
                )
            said = self.each(
                at, {text: meanings[w] or "error" if w else None for text, w in words.items()}.get
            )
            if "unfinished" in meanings.values():
                unfinished = said == "unfinished"
                said[unfinished] = "error"
                for name in measured:
                    columns[name][unfinished] = math.nan
            if (earlier := columns.get("status")) is not None:
                said = np.where((earlier == "error") | (earlier == "invalid"), earlier, said)
            columns["status"] = said


def _floats(texts: arrow.ChunkedArray) -> Floats:
    return np.concatenate([part.cast("float64").to_numpy(zero_copy_only=False) for part in texts.chunks])


def _text(text: str) -> str | None:
    return unescape_formula(text.strip(" \u00a0")) or None


def _truth(text: str) -> bool | None:
    number = spelling.parse_number(text, ".")
    return bool(number) if number in (0, 1) else None


def _status_word(text: str) -> str:
    return "" if is_blank(text) else column_key(text).removeprefix("trialstate.").rstrip(".")


def _meaning(word: str) -> str | None:
    return next(
        (meaning for meaning, words in _STATUS_WORDS.items() if re.fullmatch(words, word[:200])), None
    )


def _moments(texts: np.ndarray) -> pd.DatetimeIndex:
    if all(text.isdecimal() or not text for text in texts):
        return pd.to_datetime(pd.to_numeric(texts), unit="ms")
    return pd.to_datetime(texts, format="ISO8601")
