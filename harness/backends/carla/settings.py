"""The address, options and driver of a `carla://` backend."""

from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import Field, StrictBool, StrictStr

from ....scenarios.errors import InputError
from ...drivers.function import PlainDriver
from ...process.program import command_words
from ..supervised import Port, RunCount
from .town import TownOptions

_DEFAULT_HOST, _DEFAULT_PORT = "localhost", 2000


class CarlaOptions(TownOptions):
    #: The command that starts the server, with {port} for its port. Without it, the server is the user's.
    server: list[StrictStr] | StrictStr | None = None
    restart_every: RunCount = 20
    traffic_port: Port = 8000
    step_s: Annotated[float, Field(ge=0.01, le=0.1)] = 0.05
    layers: StrictBool | None = None
    record: StrictBool = True
    recordings: StrictStr = ""  # a folder on the server
    check_version: StrictBool = True
    pace: Annotated[float, Field(gt=0, le=1000)] = 1.0
    lockstep: StrictBool = False


def address(argument: str) -> tuple[str, int]:
    try:
        parts = urlsplit(argument or "//")
        port = _DEFAULT_PORT if parts.port is None else parts.port
        if port and not (parts.path.strip("/") or parts.query or parts.scheme or parts.username):
            return parts.hostname or _DEFAULT_HOST, port
    except ValueError:
        pass
    raise InputError(f"--backend carla:{argument}: is not an address. Write carla://HOST:PORT.")


def driver_fields(driver: str | None) -> dict[str, Any]:
    """The part of an order that says who drives."""
    kind, _, rest = (driver or "autopilot").partition(":")
    if kind == "python":
        PlainDriver(rest)  # a mistake in it shows now, not after the town has loaded
    elif kind != "command" and driver not in (None, "autopilot"):
        raise InputError(
            f"--driver {driver}: carla has no such driver. "
            "Name autopilot, python:FILE:FUNCTION or command:'PROGRAM ARGS'."
        )
    return {
        "function": rest if kind == "python" else None,
        "command": command_words(rest, f"--driver {driver}") if kind == "command" else None,
    }
