"""What each worker takes of a cluster, and how many fit."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import Field, StrictStr

from ....scenarios.errors import InputError, suggestion
from ....scenarios.options import Options

Resources = Mapping[str, float]

_NEEDS_NO_RIG = ("sim", "recorded")
_SMALLEST_SHARE = 0.001


class RayOptions(Options):
    """`[ray]` in the config file."""

    needs: dict[str, Annotated[float, Field(ge=_SMALLEST_SHARE, le=1e15, strict=True)]] = {}  # noqa: RUF012
    files: list[StrictStr] = []  # noqa: RUF012


def needs_of(options: RayOptions, backend: str, nodes: Sequence[Resources], asked: int | None) -> Resources:
    """Unless the user says: a `rig` where nodes offer some, or else a GPU, or else a share of the cores."""
    offered = {name for node in nodes for name, amount in node.items() if amount > 0}
    for name, amount in options.needs.items():
        if name not in offered:
            known = sorted(other for other in offered if not other.startswith("node:"))
            raise InputError(f"--config, [ray] needs: no node offers '{name}'. {suggestion(name, known)}")
        if amount > 1 and amount % 1:
            raise InputError(f"--config, [ray] needs: {name} = {amount}. Above 1, give a whole number.")
    if options.needs:
        return options.needs
    for name in () if backend in _NEEDS_NO_RIG else ("rig", "GPU"):
        if name in offered:
            return {name: 1}
    per_core = math.ceil((asked or 1) / max(room_for({"CPU": 1}, nodes), 1))
    return {"CPU": max(math.floor(1 / per_core / _SMALLEST_SHARE), 1) * _SMALLEST_SHARE}


def room_for(needs: Resources, nodes: Sequence[Resources]) -> int:
    return sum(
        min(int(node.get(name, 0) / amount + 1e-9) for name, amount in needs.items()) for node in nodes
    )


def described(needs: Resources) -> str:
    return " and ".join(f"{amount:g} {name}" for name, amount in needs.items())
