"""Calls the user's function. As a program, this is the child process of the `python:` backend, in any interpreter."""

from __future__ import annotations

import inspect
import math
import reprlib
from contextlib import suppress
from itertools import islice
from typing import Any, Callable, Mapping

from ...scenarios.errors import InputError
from ..plugins.crashes import signature_of_exception
from ..plugins.user_code import describe_failure, ending_forks, load_object
from ..process.channel import CLOSED, Channel, connect_to_parent, run_as_child

GRACE_S = 2.0
#: The parameters that a function may take after its variables.
OFFERED = ("seed", "file")
_LARGEST_FLOAT_BITS = 1023
_PARTS_SHOWN = 10
_BRIEF = reprlib.Repr()
_BRIEF.maxother = 400


class FunctionHost:
    def __init__(self, function: Callable[..., Any], place: str) -> None:
        self._function = function
        self._wanted: list[str] = []
        self._unless_given: dict[str, Any] = {}  # only an OpenSCENARIO space has a file
        try:
            signature = inspect.signature(function)
        except ValueError:  # compiled functions may not tell
            return
        self._wanted = [name for name in list(signature.parameters)[1:] if name in OFFERED]
        self._unless_given = {
            name: None for name in self._wanted if signature.parameters[name].default is signature.empty
        }
        try:
            signature.bind({}, **dict.fromkeys(self._wanted))
        except TypeError:
            raise InputError(
                f"{place}: takes {signature}. It must take one dict of variables, and may take `seed` and `file`."
            ) from None

    def __call__(self, scenario: dict[str, Any], keywords: Mapping[str, Any]) -> Any:
        given = {name: keywords[name] for name in self._wanted if name in keywords}
        return self._function(scenario, **{**self._unless_given, **given})


def serve(channel: Channel, call: Callable[..., Any]) -> None:
    """Each reply has the `answer`, or an `error`, with the signature of the `crash` if it was one."""
    while (request := channel.receive()) is not CLOSED:
        try:
            with ending_forks():
                answer = call(*request)
        except (Exception, SystemExit) as error:
            channel.send({"error": describe_failure(error), "crash": signature_of_exception(error)})
            continue
        if not isinstance(answer, Mapping):
            channel.send({"error": f"returned {type(answer).__name__}, not a dict of measures"})
            continue
        plain = {str(name): _plain(str(name), value) for name, value in answer.items()}
        try:
            channel.send({"answer": plain}, _part_of_trace)
        except Exception:  # a trace that holds itself, say, takes no measure away
            channel.send({"answer": {**plain, "trace": reprlib.repr(plain["trace"])}})


def _plain(name: str, value: Any) -> Any:
    """What is neither a number, a text nor the trace is cut short, as it may be a whole film."""
    if name.casefold() == "status":
        value = getattr(value, "name", value)  # of an enumeration
    if isinstance(value, int) and value.bit_length() > _LARGEST_FLOAT_BITS:
        return math.inf if value > 0 else -math.inf
    if value is None or isinstance(value, (int, float, str)) or name == "trace":
        return value
    if isinstance(value, bytes):
        return value[:1000].decode(errors="replace")
    with suppress(Exception):  # an array or a tensor refuses in its own way
        number = float(value)
        return _plain(name, value.item()) if hasattr(value, "item") else number
    if isinstance(value, Mapping):
        return {str(key): _described(value[key]) for key in islice(value, _PARTS_SHOWN)}
    if hasattr(value, "__len__"):
        with suppress(Exception):
            return [_described(part) for part in islice(value, _PARTS_SHOWN)]
    return _described(value)


def _described(value: Any) -> Any:
    return value if type(value) in (float, str) else _BRIEF.repr(value)


def _part_of_trace(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "__float__"):
        return float(value)
    return list(value) if hasattr(value, "__len__") else str(value)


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
    serve(channel, host)


if __name__ == "__main__":
    run_as_child(main)
