"""A Scenic program as a space. Only Scenic can read one, so the `scenic` backend compiles it and describes it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError, unknown_name
from ..io.spelling import named
from ..source_files import SpaceSource
from ..variables import Categorical, Variable

GAP = "min_distance_m"
#: Where a simulator's bodies are solid, a crash leaves their boxes a little apart in the steps that Scenic sees.
_CONTACT_M = 0.25


def read(path: Path, given: Sequence[Variable]) -> dict[str, Any]:
    raise InputError(
        f"{path}: is a Scenic program, which only Scenic can read and run. Add --backend scenic."
    )


def content_of(path: Path, described: Mapping[str, Any], given: Sequence[Variable]) -> dict[str, Any]:
    """What a space file would hold."""
    check_variables(given, described, str(path))
    files = [Path(file) for file in described["files"]]
    source = SpaceSource.of("scenic", files[0], files[1:])
    details = {
        "from_start": [os.path.relpath(file) for file in files],
        "of_model": described["of_model"],
        "map": described["map"] and os.path.relpath(described["map"], source.root),
    }
    return {
        "variables": described["variables"],
        "requirements": {"no_collision": {"measure": GAP, "above": contact_m(described)}},
        "source": source.model_copy(update={"details": details}),
    }


def contact_m(described: Mapping[str, Any]) -> float:
    return 0.0 if described["bodies_overlap"] else _CONTACT_M


def check_variables(variables: Sequence[Variable], described: Mapping[str, Any], place: str) -> None:
    """Refuses one that the program would not obey."""
    own = described["variables"]
    for variable in variables:
        if (name := named(variable.name, own)) not in own:
            raise unknown_name("variable", variable.name, own, place)
        if name in described["closed"]:
            values = variable.values if isinstance(variable, Categorical) else [variable.describe()]
            for value in values:
                if value not in own[name]["values"]:
                    raise unknown_name(f"value of {name}", str(value), own[name]["values"], place)
        elif name in described["shares"] and not _is_share(variable):
            raise InputError(
                f"{place}: {name} is a share of a range that is itself random. Keep it from 0 to 1."
            )


def _is_share(variable: Variable) -> bool:
    values = variable.values if isinstance(variable, Categorical) else (variable.low, variable.high)
    return all(not isinstance(value, str) and 0 <= value <= 1 for value in values)
