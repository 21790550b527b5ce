"""Checked settings for generators, backends and the sections of TOML files."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from .errors import InputError, unknown_name
from .io.spelling import named, parse_lone_number


class Options(BaseModel):
    """Base for a set of settings. A misspelt key is an error, never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, given: Mapping[str, Any] | None, place: str) -> Self:
        """Check `given`; `place` opens the message where it is wrong."""
        if given is None:
            given = {}
        if not isinstance(given, Mapping):
            raise InputError(f"{place}: expected a table such as {{ key = value }}, found {given!r:.200}.")
        values: dict[str, Any] = {}
        for written, value in given.items():
            key = named(str(written), cls.model_fields)
            if key not in cls.model_fields:
                raise unknown_name("key", key, cls.model_fields, place)
            if key in values:
                raise InputError(f"{place}: gives '{key}' twice. Remove one.")
            values[key] = value
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = error.errors()
        respelt = {
            str(problem["loc"][0]): meant
            for problem in problems
            if len(problem["loc"]) == 1 and (meant := _meant(problem["input"], problem["type"])) is not None
        }
        if respelt:
            return cls.parse(values | respelt, place)
        problem = problems[0]
        key = ".".join(str(part) for part in problem["loc"][:1])
        if problem["type"] == "missing":
            raise InputError(f"{place}: '{key}' is missing. Add it.")
        cause = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        subject = f"{key} = {problem['input']!r:.200}: " if key else ""
        raise InputError(f"{place}: {subject}{cause}.")


def _meant(value: object, complaint: str) -> object:
    """The value of the wanted type that this one plainly stands for, such as 2 for 2.0 or "2"; else None."""
    if isinstance(value, str):
        word = value.strip().lower()
        if complaint == "literal_error":
            return word if word != value else None
        if complaint == "bool_type":
            return {"true": True, "false": False}.get(word)
        if complaint in ("int_type", "float_type") and any(map(str.isdigit, value)):
            return parse_lone_number(value)
    if complaint == "int_type" and isinstance(value, float) and value.is_integer():
        return int(value)
    return None
