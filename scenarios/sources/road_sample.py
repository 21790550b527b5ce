"""Reads the table that a space file names as its `sample`."""

import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from .. import limits
from ..columns import column_names, typed_columns
from ..distributions import RoadSample
from ..errors import InputError
from ..io.sheets import open_sheet
from ..io.spelling import column_key, is_nearly, title_keys
from ..space import Space
from ..tables import table_from_frame

log = logging.getLogger(__name__)

_MOST_VALUES = 5_000_000  # they are stored with the results


def with_road_sample(space: Space, file: Path, table: str, written: Collection[str]) -> Space:
    """The sample replaces the distributions of a source, but not those of the variables `written` in the file."""
    sample = _read(file.parent / Path(table.replace("\\", "/")).expanduser(), space)
    for found in space.distributions:
        if found.variable in sample.variables and found.variable in written:
            raise InputError(
                f"{file}: {found.variable} has a distribution, and also a column in {sample.file}. Remove one."
            )
    kept = tuple(found for found in space.distributions if found.variable not in sample.variables)
    return replace(space, distributions=kept, road_sample=sample)


def _read(path: Path, space: Space) -> RoadSample:
    """The variables that have a column. Every row counts, whatever became of its drive."""
    sheet = open_sheet(path, column_names(space))
    titles = {key for title in sheet.header for key in title_keys(title, sheet.from_json)}
    seen = [v for v in space.variables if titles & {column_key(name) for name in (v.name, *v.aliases)}]
    if not seen:
        raise InputError(
            f"{path}: has no column named after a variable, such as '{space.names[0]}'. Rename its columns."
        )
    names = tuple(variable.name for variable in seen)
    known = {column_key(title) for title in column_names(space)}
    spare = [title for title in sheet.header if known.isdisjoint(title_keys(title, sheet.from_json))]
    for name in (name for name in space.names if name not in names):
        if near := next((title for title in spare if is_nearly(title, name, sheet.from_json)), None):
            raise InputError(
                f"{path}: the column '{near}' is nearly the variable '{name}', which has no column. "
                f"Spell it '{name}' or, if it means something else, give it a name less alike."
            )
    limits.check_count(
        len(sheet.lines) * len(names), _MOST_VALUES, "values", path, "Draw some of its rows at random."
    )
    variables = tuple(replace(v, when=tuple(c for c in v.when if c.variable in names)) for v in seen)
    part = Space(space.name, variables, (), (), names)
    frame, *_ = typed_columns(sheet, part, keep_others=False)
    table = table_from_frame(frame[[name for name in names if name in frame]], part, path)
    if not (inside := table.inside).any():
        raise InputError(f"{path}: no row lies in the space ({table.first_outside()}). Check the units.")
    if left_out := int((~inside).sum()):
        log.warning(
            "%s: %d of %d rows lie outside the space, and no rate includes them (first, %s).",
            *(path, left_out, len(table), table.first_outside()),
        )
    return RoadSample.of(path.name, names, table.points[inside], left_out)
