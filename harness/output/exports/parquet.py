"""Parquet: the columns of the CSV export, each with its type."""

from pathlib import Path
from typing import Any

import pandas as pd

from ....scenarios.errors import require_extra
from ....scenarios.io.text import replacing
from ....scenarios.sources.toml import space_to_dict
from ....scenarios.variables import Categorical, Variable
from ...results.record import Record
from ..writing import json_text
from .entries import origin


def write_parquet(record: Record, path: Path) -> None:
    arrow, parquet = require_extra("export", "pyarrow"), require_extra("export", "pyarrow.parquet")
    variables = {variable.name: variable for variable in record.space.variables}
    columns = {}
    for name, values in record.tests.items():
        kind = _kind(name, values, variables.get(name))
        if kind == "string" and values.dtype != "string":
            values = values.astype(object).map(str, na_action="ignore").astype(object)
        columns[name] = arrow.array(values, from_pandas=True).cast(kind)
    about = json_text({**origin(record), "space": space_to_dict(record.space)})
    with replacing(path) as draft, draft.open("wb") as file:
        parquet.write_table(arrow.table(columns, metadata={"hairpin": about}), file)


def _kind(name: str, values: pd.Series, variable: Variable | None) -> str:
    """The type follows from the space, so that exports of one space can be joined, empty ones too."""
    if variable is None and name not in ("test", "repetition"):
        return "string" if name in ("status", "generator") else "double"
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
