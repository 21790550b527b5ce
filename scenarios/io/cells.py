"""A sheet's text cells as typed columns."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..outcome import STATUSES
from ..space import Space
from ..variables import Floats, Range, Variable
from .sheets import Row, Sheet
from .spelling import (
    DecimalMark,
    ValueReader,
    decimal_evidence,
    fold,
    is_blank,
    parse_number,
    takes_numbers,
    unescape_formula,
    units_of,
    without_unit,
)

_CELLS_PER_CHUNK = 500_000
_NAMING_COLUMNS = ("generator", "repetition", "test")

Texts = Sequence[str]


def typed_frame(sheet: Sheet, space: Space, positions: Mapping[str, int]) -> pd.DataFrame:
    """The columns at those positions, indexed by line. Only a chunk of the file is ever held as cells."""
    parser = _Parser(sheet, space)
    rows = _without_units_row(sheet.rows, positions)
    lines: list[np.ndarray] = []
    parts: dict[str, list[np.ndarray]] = {name: [] for name in positions}
    while chunk := list(islice(rows, max(_CELLS_PER_CHUNK // len(sheet.header), 1))):
        columns = list(zip(*(cells for _, cells in chunk), strict=True))
        lines.append(np.array([line for line, _ in chunk]))
        for name, values in parser.parse({n: columns[at] for n, at in positions.items()}, lines[-1]):
            parts[name].append(values)
    if not lines:
        raise InputError(f"{sheet.path}: has a header but no rows. Add one row per test.")
    index, typed = pd.Index(np.concatenate(lines)), {}
    for name in positions:
        values = np.concatenate(parts.pop(name))
        if name not in _NAMING_COLUMNS or pd.notna(values).any():  # an empty one is as good as none
            typed[name] = pd.Series(values, index, values.dtype, copy=False)
    return pd.DataFrame(typed, index, copy=False)


def _without_units_row(rows: Iterator[Row], positions: Mapping[str, int]) -> Iterator[Row]:
    """A row below the header may repeat the units in the columns' names."""
    first = list(islice(rows, 1))
    for _, cells in first:
        filled = {name: fold(cells[at]).strip("()[]") for name, at in positions.items()}
        filled = {name: text for name, text in filled.items() if not is_blank(text)}
        if filled and all(text in units_of(name) for name, text in filled.items()):
            return rows
    return chain(first, rows)


class _Parser:
    """Parses each different text of a chunk's column once."""

    def __init__(self, sheet: Sheet, space: Space) -> None:
        self._sheet = sheet
        self._variables = {variable.name: (variable, ValueReader(variable)) for variable in space.variables}
        self._numeric = [
            *space.measures,
            "duration_s",
            *(v.name for v in space.variables if takes_numbers(v)),
        ]
        self._settled: DecimalMark | None = None
        self._lines = np.empty(0)

    @property
    def _decimal(self) -> DecimalMark:
        return self._settled or "."

    def parse(self, cells: Mapping[str, Texts], lines: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        self._lines = lines
        self._settled = self._settled or self._decimal_mark(cells)
        return ((name, self._column(name, texts)) for name, texts in cells.items())

    def _decimal_mark(self, cells: Mapping[str, Texts]) -> DecimalMark | None:
        """None while there are only whole numbers."""
        columns = {name: cells[name] for name in self._numeric if name in cells}
        joined = "".join(map("".join, columns.values()))
        if "," not in joined and (self._sheet.delimiter != ";" or "." not in joined):
            return "." if "." in joined else None
        units = {name: units_of(name) for name in columns}
        proven, doubtful = decimal_evidence(
            without_unit(text, units[name])
            for name, texts in columns.items()
            for text in dict.fromkeys(texts)
        )
        if proven:
            return "." if "." in proven else ","
        if doubtful:
            raise InputError(
                f"{self._sheet.path}: '{doubtful[0]}' may hold a decimal mark or a thousands separator, and no "
                "other number settles which. Write it with a fourth decimal, or without the separator."
            )
        return None

    def _column(self, name: str, texts: Texts) -> np.ndarray:
        if name in self._variables:
            variable, read = self._variables[name]
            if isinstance(variable, Range) and not variable.integer:
                return self._numbers(name, texts)
            return self._each(name, texts, partial(self._value, variable, read))
        if name == "status":
            return self._each(name, texts, _status)
        if name in _NAMING_COLUMNS:
            return self._each(name, texts, _text if name == "generator" else self._number_or_text)
        numbers = self._numbers(name, texts)
        if name == "duration_s" and (wrong := (numbers < 0) | np.isinf(numbers)).any():
            raise self._refusal(name, texts, texts[int(wrong.argmax())], "a time in seconds, 0 or more")
        return numbers

    def _numbers(self, name: str, texts: Texts) -> Floats:
        """Most cells are plain, and only the others need the slow parser."""
        careful = partial(self._number, units_of(name))

        def number(text: str) -> float:
            try:
                if self._decimal == "." or "." not in text:
                    return float(text.replace(",", ".") if self._decimal == "," else text)
            except ValueError:
                pass
            return careful(text)

        if self._decimal == ".":
            with suppress(ValueError):
                return np.fromiter(map(float, texts), float, len(texts))
        return self._each(name, texts, number).astype(float)

    def _each(self, name: str, texts: Texts, parse: Callable[[str], Any]) -> np.ndarray:
        parsed = {}
        for text in dict.fromkeys(texts):
            try:
                parsed[text] = parse(text)
            except ValueError as expectation:
                raise self._refusal(name, texts, text, str(expectation)) from None
        return np.fromiter(map(parsed.__getitem__, texts), object, len(texts))

    def _refusal(self, name: str, texts: Texts, text: str, expected: str) -> InputError:
        line = self._lines[texts.index(text)]
        return InputError(f"{self._sheet.path}, line {line}: {name} is {text[:60]!r}. It must be {expected}.")

    def _number(self, units: tuple[str, ...], text: str) -> float:
        number = math.nan if is_blank(text) else parse_number(without_unit(text, units), self._decimal)
        if number is None:
            raise ValueError(f"a plain number, with '{self._decimal}' as the decimal mark like the others")
        return number

    def _value(self, variable: Variable, read: ValueReader, text: str) -> object:
        value = read(text, self._decimal)
        if isinstance(value, str) and math.isnan(variable.code(value)):
            if is_blank(text):
                return None
            if takes_numbers(variable):
                raise ValueError(variable.describe())
        return value

    def _number_or_text(self, text: str) -> int | str | None:
        if text.isdecimal() and len(text) < 19:
            return int(text)
        number = parse_number(text, self._decimal)
        if number is not None and number.is_integer() and abs(number) < 2**53 and any(map(str.isdigit, text)):
            return int(number)
        return " ".join(unescape_formula(text).split()) or None


def _text(text: str) -> str | None:
    return unescape_formula(text.strip(" \u00a0")) or None


def _status(text: str) -> str | None:
    # Other tools have a status column too; only "error" changes what a row means.
    return fold(text) if fold(text) in STATUSES else None
