"""What a worker process and its parent say to each other. Every request has one reply."""

from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from ....scenarios.plugin import ClockKind, Run
from ....scenarios.variables import Floats, Value
from ...store.log import Entry, SessionKey, SessionLog
from . import Order
from .shipping import Parcel


class Open(Struct, tag=True):
    version: str
    plan: dict[str, Any]
    logs: str | None
    shared_folder: str | None  # one that holds `logs`, and exists where the parent is
    parcel: Parcel | None  # None on the parent's own machine
    rig: int = 0


class Opened(Struct, tag=True):
    space: dict[str, Any]
    pool: Floats | None
    clock: ClockKind | None
    fixed: dict[str, Value]
    batch_size: int


class RunTests(Struct, tag=True):
    orders: list[Order]


class Ran(Struct, tag=True):
    runs: list[Run]


class Assignment(Struct, tag=True):
    """A generator's session, with all that it needs from the store."""

    key: SessionKey
    prior_points: Floats
    prior_numbers: Floats
    past: SessionLog
    rehearsed: SessionLog
    references: SessionLog


class Logged(Struct, tag=True):
    """To be stored. The worker goes on when it hears `Ready`."""

    key: SessionKey
    entry: Entry


class Ready(Struct, tag=True):
    """Also what an idle worker answers to itself, and says at the end of an assignment."""


class Failed(Struct, tag=True):
    exit_code: int
    message: str


Request = Open | RunTests | Assignment | Ready


class Reply(Struct):
    content: Opened | Ran | Logged | Ready | Failed
    warnings: list[str]


def encode(message: Struct) -> Any:
    """As plain lists and dictionaries, for JSON."""
    return msgspec.to_builtins(message, enc_hook=_plain)


def decode(plain: Any, kind: Any) -> Any:
    return msgspec.convert(plain, kind, dec_hook=_array)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"shape": value.shape, "floats": value.astype("<f8").tobytes()}
    return value.item() if isinstance(value, np.generic) else dict(value)


def _array(_: type, plain: Any) -> Floats:
    return np.frombuffer(msgspec.convert(plain["floats"], bytearray), "<f8").reshape(plain["shape"])
