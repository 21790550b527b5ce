"""What `--driver` names: one of the backend's own drivers, a function, or a program."""

from collections.abc import Sequence
from typing import NamedTuple

from ...scenarios.errors import InputError, suggestion
from ..plugins.registry import DRIVERS
from ..process.child import command_words


class DriverChoice(NamedTuple):
    """With neither, a driver of the backend's own is meant."""

    function: str | None = None  # FILE_OR_MODULE:NAME
    command: list[str] | None = None


def choose_driver(
    use: str | None, backend: str, built_in: Sequence[str], runs_commands: bool
) -> DriverChoice:
    if use is None or use in built_in:
        return DriverChoice()
    kind, colon, rest = use.partition(":")
    if colon and kind == "python":
        return DriverChoice(function=rest)
    if colon and kind == "command":
        if not runs_commands:
            raise InputError(f"--driver: {backend} cannot run a command: driver. Use python:FILE:FUNCTION.")
        return DriverChoice(command=command_words(rest, f"--driver {use}"))
    if point := (plug_ins := DRIVERS.plug_ins()).get(use):
        return DriverChoice(function=f"{point.module}:{point.attr}")
    forms = ["python:FILE:FUNCTION", *(["command:'PROGRAM ARGS'"] if runs_commands else [])]
    raise InputError(
        f"--driver {use}: {backend} has no such driver. {suggestion(use, [*built_in, *plug_ins, *forms])}"
    )
