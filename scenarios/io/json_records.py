"""The table that a JSON file holds: a list of records at any depth, JSON Lines, or a frame that pandas wrote."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from .. import limits
from ..errors import InputError
from .spelling import escape_formula, known_names
from .text import parse_json

Records = list[dict[str, Any]]

UNCOUNTED = ("late", "aside")
_START = re.compile(r'(\s|//.*+|/\*[\s\S]*?\*/)*+(\{\s*["}/]|\[\s*[\[\]{/])')
_LINES = re.compile(r"\s*\{.*\}\s*\n\s*\{")
_MOST_PARTS_SEARCHED = 100  # an object with more is itself the table, if there is one
_SHAPES = (
    'a list of objects such as [{"gap_m": 12, …}], one object a line, or a pandas frame with its column names'
)


def is_json(text: str) -> bool:
    return bool(_START.match(text))


def find_records(text: str, keys: set[str], path: Path) -> tuple[list[str], Iterator[list[str]]]:
    """The titles and the rows of the table that has most of the column `keys`."""
    limits.check_count(len(text), limits.JSON_BYTES, "characters of JSON", path, "Save it as CSV or Parquet.")
    if _LINES.match(text):
        content: Any = [
            parse_json(line, path, n) for n, line in enumerate(text.split("\n"), 1) if line.strip()
        ]
    else:
        content = parse_json(text, path)
    if isinstance(content, dict) and isinstance(space := content.get("space"), dict) and "variables" in space:
        # Our exports describe their space, in which the same names stand, and list the runs that are in no count.
        content = {key: part for key, part in content.items() if key not in ("space", *UNCOUNTED)}

    def fit(records: Records) -> int:
        return known_names(chain.from_iterable(records), keys, nested=True)

    tables = {".".join(place): [dict(_flat(each)) for each in found] for place, found in _tables(content)}
    fits = {place: fit(records) for place, records in tables.items()}
    best, *others = sorted(fits, key=lambda place: -fits[place]) or [""]
    records, known = tables.get(best, []), fits.get(best, 0)
    if isinstance(content, dict) and fit(alone := [dict(_flat(content))]) > 2 * known:
        records = alone  # one test, whose lists are only details
    elif not known:
        raise InputError(
            f"{path}: is JSON, but no table in it has the columns that are needed. Save {_SHAPES}."
        )
    elif others and 2 * fits[others[0]] >= known:
        raise InputError(
            f"{path}: both '{best}' and '{others[0]}' hold such a table. Join them, or keep one."
        )
    titles = list(dict.fromkeys(chain.from_iterable(records)))
    limits.check_table(len(records), len(titles), path)
    return titles, ([_text(record.get(title)) for title in titles] for record in records)


def _tables(part: Any, place: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Records]]:
    """Each way to read a table in this part of the file, with the keys that lead to it."""
    if _all_are(dict, part):
        yield place, part
    if not isinstance(part, dict):
        return
    inner = list(part.values())
    if isinstance(part.get("columns"), list) and _all_are(list, part.get("data")):
        yield place, [dict(zip(map(str, part["columns"]), row, strict=False)) for row in part["data"]]
    elif _all_are(list, inner) and len(set(map(len, inner))) == 1 and not _all_are(dict, inner[0]):
        yield place, [dict(zip(part, row, strict=True)) for row in zip(*inner, strict=True)]
    elif _all_are(dict, inner) and inner[0].keys() & inner[-1].keys():  # by row, or by column
        yield (*place, "*"), inner
        is_flat = not any(isinstance(cell, dict) for cell in inner[0].values())
        if is_flat and all(column.keys() == inner[0].keys() for column in inner):
            yield place, [{title: column[row] for title, column in part.items()} for row in inner[0]]
    if len(part) <= _MOST_PARTS_SEARCHED:
        for key, value in part.items():
            yield from _tables(value, (*place, key))


def _all_are(kind: type, items: Any) -> bool:
    return isinstance(items, list) and bool(items) and all(isinstance(item, kind) for item in items)


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _text(value: Any) -> str:
    if isinstance(value, str):
        return escape_formula(value)
    return "" if value is None else json.dumps(value) if isinstance(value, list) else str(value)
