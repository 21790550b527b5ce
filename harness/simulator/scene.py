"""What all scenes share: their variables, the luck of a seed, and the filling of blocks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ...scenarios.plugin import STACK_FAILED
from ...scenarios.space import Space
from ...scenarios.variables import Floats, Value
from .arithmetic import FAR
from .layout import BLOCK, CAR, KINDS, WIDTH, Blocks
from .profile import Profile

GRAVITY = 9.81
KMH = 1 / 3.6
SIGNATURES = (None, "left the road", *(f"hit a {kind.replace('_', '-')}" for kind in KINDS))

#: A number for each world, by name.
Columns = Mapping[str, Floats]
#: Numbers by name, each one either for all worlds or for each.
Fields = Mapping[str, Any]
Seeds = NDArray[np.uint64]

# By kind: a small car, a bicycle with its rider, and a pedestrian.
_HALF_LENGTHS = np.array([1.85, 0.82, 0.25])
_HALF_WIDTHS = np.array([0.9, 0.35, 0.25])
_MASSES = np.array([1300.0, 100.0, 75.0])

_UNEVENTFUL = {
    "running": 1,
    "bend_start": FAR,
    "stop_line": FAR,
    "goal_s": FAR,
    "red_until": -FAR,
    "brake_at": FAR,
    "cross_at": FAR,
    "yaw_cos": 1,
    "focus_distance2": np.inf,
    "bystander_distance2": np.inf,
    "sign_distance2": np.inf,
    "goal_nearest2": np.inf,
    "clearance2": np.inf,
    "time_to_collision": np.inf,
}


@dataclass(frozen=True)
class Quantity:
    """A variable that takes any number in a range. A space that leaves it out gets the default."""

    default: float
    low: float
    high: float

    def number(self, value: Any) -> float:
        """NaN where the scene cannot stage the value."""
        is_number = isinstance(value, int | float | np.number) and not isinstance(value, bool)
        return float(value) if is_number and self.low <= value <= self.high else math.nan

    def describe(self) -> str:
        return f"a number from {self.low:g} to {self.high:g}"


@dataclass(frozen=True)
class OneOf:
    """A variable that takes one of a few values. The scene gets the value's position, by default 0."""

    values: tuple[Value, ...]
    default: float = 0

    def number(self, value: object) -> float:
        return self.values.index(value) if value in self.values else math.nan

    def describe(self) -> str:
        return "one of " + ", ".join(map(str, self.values))


class Scene(ABC):
    """Turns scenarios into worlds, and finished worlds into measures."""

    name: ClassVar[str]
    variables: ClassVar[Mapping[str, Quantity | OneOf]]
    measures: ClassVar[tuple[str, ...]]
    #: Measures that only a space which names them gets.
    on_request: ClassVar[tuple[str, ...]] = ()
    #: The measures that mean nothing until a run is over.
    needs_the_end: ClassVar[tuple[str, ...]] = ()
    encounter: ClassVar[bool]
    default_driver: ClassVar[str]
    focus_name: ClassVar[str]  # in a trace

    @abstractmethod
    def stage(self, values: Columns, seeds: Seeds, profile: Profile) -> tuple[Blocks, Floats]:
        """The worlds, and the rig's pace in each. Their number is a multiple of WIDTH."""

    @abstractmethod
    def read(self, blocks: Blocks, pace: Floats, profile: Profile) -> dict[str, Floats]:
        """The measures of finished worlds, and `duration_s`."""

    @abstractmethod
    def conditions(self, values: Mapping[str, float]) -> dict[str, float | str]:
        """What a trace should say of one scenario's weather and light."""

    def measures_for(self, space: Space) -> tuple[str, ...]:
        return (
            *self.measures,
            *(name for name in (*self.on_request, STACK_FAILED) if name in space.measures),
        )

    def give_time(self, blocks: Blocks) -> None:  # noqa: B027
        """Lengthen the staged runs, where their limit is fair only to the Pylot-like driver."""

    def plain_sight(self, blocks: Blocks, profile: Profile) -> Floats:
        """How far anything can be seen in each world, by eyes that have none of the stack's faults."""
        return blocks["visibility"]

    def likeness(self, values: Columns) -> Floats | None:
        """Worlds with equal numbers take about equally long, so they do well in one block."""
        return None


def scrambled(seeds: Seeds, count: int) -> NDArray[np.uint64]:
    """`count` rows of 64 random bits for each seed, by SplitMix64."""
    bits = seeds + np.arange(1, count + 1, dtype=np.uint64)[:, np.newaxis] * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def luck(seeds: Seeds, count: int) -> Floats:
    """`count` rows of nearly normal draws, each the sum of four even ones, so never beyond ±3.5."""
    quarters = scrambled(seeds, count + 1)[1:].view(np.uint16).astype(float)
    total = quarters[:, 0::4] + quarters[:, 1::4] + quarters[:, 2::4] + quarters[:, 3::4]
    return (total / 65535 - 2) * math.sqrt(3)


def actor(kind: Any, s: Any, d: Any, **behaviour: Any) -> Fields:
    kind = np.asarray(kind).astype(np.intp)
    body = {
        "kind": kind,
        "half_length": _HALF_LENGTHS[kind],
        "half_width": _HALF_WIDTHS[kind],
        "mass": _MASSES[kind],
    }
    return body | {"actor_s": s, "actor_last_s": s, "actor_d": d, "actor_last_d": d} | behaviour


def half_length(kind: int) -> float:
    return float(_HALF_LENGTHS[kind])


#: An absent actor stands this far ahead.
ABSENT = float(FAR) / 2
NOBODY = actor(CAR, ABSENT, 0.0)


def build_blocks(seeds: Seeds, p: Fields, world: Fields, actors: tuple[Fields, Fields, Fields]) -> Blocks:
    """Blocks of the worlds described, with the vehicle and driver of the parameters `p`."""
    ego = {
        "engine": p["engine_mps2"],
        "brakes": p["brakes_mps2"],
        "crash_swerve": p["crash_swerve_deg"] * (math.pi / 180),
        "range_noise": p["range_noise"],
        "standoff": p["standoff_m"],
        "slowing_distance": p["slowing_distance_m"],
        "responsiveness": 1 / p["response_s"],
        "pedal_share": p["pedal_share"],
        "preview": p["preview_m"],
        "cornering": p["cornering_mps2"],
        "traffic_braking": p["traffic_braking_mps2"],
        "bits": scrambled(seeds, 1)[0].astype(np.uint32) | np.uint32(1),
    }
    blocks = np.zeros(len(seeds) // WIDTH, BLOCK)
    for name, value in {**_UNEVENTFUL, **ego, **world}.items():
        blocks[name] = _in_rows(value)
    for slot, fields in enumerate(actors):
        for name, value in fields.items():
            blocks[name][:, slot] = _in_rows(value)
    return blocks


def column(blocks: Blocks, name: str, slot: int | None = None) -> Floats:
    """One field of all worlds, in order."""
    return (blocks[name] if slot is None else blocks[name][:, slot]).astype(float).ravel()


def mishaps(blocks: Blocks) -> Floats:
    """Each world's place in SIGNATURES. What follows the first blow is chance, and the same failure."""
    kinds = np.take_along_axis(blocks["kind"], blocks["first_hit"][:, np.newaxis], axis=1).ravel()
    return np.where(column(blocks, "contacts") > 0, 2 + kinds, column(blocks, "left_road"))


def _in_rows(value: Any) -> Any:
    return value.reshape(-1, WIDTH) if isinstance(value, np.ndarray) and value.ndim else value
