"""Calls the user's function. As a program, this is the child process of the `python:` backend."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from ...scenarios.errors import InputError
from ...scenarios.limits import MEASURES
from ..plugins.user_code import describe_failure, load_object
from ..process.channel import CLOSED, connect_to_parent, run_as_child

GRACE_S = 2.0


class FunctionHost:
    def __init__(self, function: Callable[..., Any], place: str) -> None:
        self._function = function
        try:
            signature = inspect.signature(function)
        except ValueError:  # compiled functions may not tell
            self._takes_seed = False
            return
        self._takes_seed = "seed" in signature.parameters
        try:
            signature.bind({}, **({"seed": 0} if self._takes_seed else {}))
        except TypeError:
            raise InputError(
                f"{place}: takes {signature}. It must take one dict of variables, and `seed` if it wants one."
            ) from None

    def call(self, scenario: Mapping[str, Any], seed: int) -> dict[str, Any]:
        """The fields of a `Run`."""
        try:
            answer = self._function(dict(scenario), **({"seed": seed} if self._takes_seed else {}))
        except (Exception, SystemExit) as error:
            return {"error": describe_failure(error)}
        return run_fields(answer)


def run_fields(answer: object) -> dict[str, Any]:
    """Sort a rig's answer into measures and a duration. What is not a number is no measure."""
    if not isinstance(answer, Mapping):
        return {"error": f"returned {type(answer).__name__}, not a dict of measures"}
    if len(answer) > MEASURES:
        return {"error": f"returned more than {MEASURES:,} measures, which is the limit"}
    numbers = {}
    for name, value in answer.items():
        if not isinstance(value, str | bytes):
            with suppress(TypeError, ValueError, OverflowError):
                numbers[str(name)] = float(value)
    duration_s = numbers.pop("duration_s", None)
    if duration_s is None and answer.get("duration_s") is not None:
        return {"error": f"returned duration_s = {answer['duration_s']!r}, which is not a number"}
    return {"measures": numbers, "duration_s": duration_s}


def main() -> None:
    channel = connect_to_parent(GRACE_S)
    if (reference := channel.receive()) is CLOSED:
        return
    try:
        host = FunctionHost(load_object(reference, "function"), f"python:{reference}")
    except InputError as error:
        channel.send(str(error))
        return
    channel.send(None)
    while (request := channel.receive()) is not CLOSED:
        channel.send(host.call(*request))


if __name__ == "__main__":
    run_as_child(main)
