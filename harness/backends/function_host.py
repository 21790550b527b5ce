"""Calls the user's function. As a program, this is the child process of the `python:` backend."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...scenarios.errors import InputError
from ..plugins.user_code import describe_failure, ending_forks, load_object
from ..process.channel import CLOSED, connect_to_parent, run_as_child
from .answers import fields_of_answer

GRACE_S = 2.0


class FunctionHost:
    def __init__(self, function: Callable[..., Any], place: str, required: Sequence[str]) -> None:
        self._function, self._required = function, required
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
            with ending_forks():
                answer = self._function(dict(scenario), **({"seed": seed} if self._takes_seed else {}))
            return fields_of_answer(answer, self._required)
        except (Exception, SystemExit) as error:
            return {"error": describe_failure(error)}


def main() -> None:
    channel = connect_to_parent(GRACE_S)
    if (task := channel.receive()) is CLOSED:
        return
    reference, required = task
    try:
        host = FunctionHost(load_object(reference, "function"), f"python:{reference}", required)
    except InputError as error:
        channel.send(str(error))
        return
    channel.send(None)
    while (request := channel.receive()) is not CLOSED:
        channel.send(host.call(*request))


if __name__ == "__main__":
    run_as_child(main)
