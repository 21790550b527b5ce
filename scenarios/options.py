"""Checked settings for generators, backends and the sections of TOML files."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from .errors import InputError, unknown_name


class Options(BaseModel):
    """Base for a set of settings. A misspelt key is an error, never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, given: Mapping[str, Any] | None, place: str) -> Self:
        """Check `given`; `place` opens the message where it is wrong."""
        if given is None:
            given = {}
        if not isinstance(given, Mapping):
            raise InputError(f"{place}: expected a table such as {{ key = value }}, found {given!r}.")
        for key in given:
            if key not in cls.model_fields:
                raise unknown_name("key", key, cls.model_fields, place)
        try:
            return cls.model_validate(dict(given))
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(str(part) for part in problem["loc"][:1])
            if problem["type"] == "missing":
                raise InputError(f"{place}: '{key}' is missing. Add it.") from None
            cause = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
            subject = f"{key} = {problem['input']!r}: " if key else ""
            raise InputError(f"{place}: {subject}{cause}.") from None
