"""Tests with their space: as JSON, which is all that `replay` needs, and as Parquet, with typed columns."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow

from ....scenarios.io.text import replacing
from ....scenarios.sources.toml import space_to_dict
from ....scenarios.variables import Categorical, Variable
from ...results.record import Record
from ..writing import json_text
from .entries import entries, origin


def write_json(record: Record, path: Path) -> None:
    """One test a line, so that neither we nor `grep` need the whole file at once."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(json_text(_shared(record)).removesuffix("}"))
        for key, part in (("tests", record), ("late", record.late), ("aside", record.aside)):
            file.write(f', "{key}": [')
            for position, entry in enumerate(entries(part) if part else ()):
                file.write((",\n" if position else "\n") + json_text(vars(entry)))
            file.write("\n]")
        file.write("}\n")


def write_test_file(record: Record, path: Path) -> None:
    """The record's only test, laid out to be read and edited."""
    (entry,) = entries(record)
    with replacing(path) as draft:
        draft.write_text(json_text(vars(entry) | _shared(record), indent=2) + "\n", encoding="utf-8")


def write_parquet(record: Record, tests: pd.DataFrame, path: Path) -> None:
    from pyarrow import parquet  # only this format needs it

    variables = {variable.name: variable for variable in record.space.variables}
    columns = {}
    for name, values in tests.items():
        kind = _kind(name, values, variables.get(name))
        if kind == "string" and values.dtype != "string":
            values = values.astype(object).map(str, na_action="ignore").astype(object)
        columns[name] = pyarrow.array(values, from_pandas=True).cast(kind)
    about = json_text(_shared(replace(record, space=replace(record.space, source=None))))
    with replacing(path) as draft, draft.open("wb") as file:
        parquet.write_table(pyarrow.table(columns, metadata={"hairpin": about}), file)


def _shared(record: Record) -> dict[str, Any]:
    """The source's copies let a test be replayed from the file. Where they once lay is nobody's business."""
    source = record.space.source and record.space.source.model_copy(update={"root": "."})
    return {**origin(record), "space": space_to_dict(replace(record.space, source=source))}


def _kind(name: str, values: pd.Series, variable: Variable | None) -> str:
    """The type follows from the space, so that exports of one space can be joined, empty ones too."""
    if variable is None and values.dtype in ("Int64", "boolean"):
        return "int64" if values.dtype == "Int64" else "bool"
    if variable is None and name not in ("test", "repetition"):
        return "string" if name in ("status", "generator") or values.dtype == "string" else "double"
    possible: list[Any] = values.dropna().drop_duplicates().tolist()  # a table may go beyond its space
    if isinstance(variable, Categorical):
        possible += variable.values
    elif variable is not None:
        possible.append(variable.value(variable.low))
    types = set(map(type, possible))
    if types == {bool}:
        return "bool"
    if types <= {int} and all(abs(value) < 2**63 for value in possible):
        return "int64"
    return "double" if types in ({float}, {int, float}) else "string"
