"""What happened in one run, frame by frame, in terms that no simulator owns.

The frame is right-handed, as OpenDRIVE's is: metres, seconds, and headings in radians anticlockwise
from the x axis. Every series has one entry for each of `Trace.time_s`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .variables import Floats

ActorKind = Literal["car", "two_wheeler", "pedestrian"]
LightColour = Literal["green", "amber", "red"]
#: From the bottom layer to the top one.
PavingKind = Literal["sidewalk", "shoulder", "road", "white_line", "yellow_line"]


def _as_arrays(owner: object, *names: str) -> None:
    """A plug-in may give lists."""
    for name in names:
        if (values := getattr(owner, name)) is not None:
            object.__setattr__(owner, name, np.asarray(values, dtype=float))


@dataclass(frozen=True)
class Segment:
    """A line or an arc of the road's reference line, from its starting pose. Left bends are positive."""

    x: float
    y: float
    heading: float
    length_m: float
    curvature: float = 0.0


@dataclass(frozen=True)
class Lane:
    """A strip whose middle lies `offset_m` to the left of the reference line."""

    offset_m: float
    width_m: float
    oncoming: bool = False


@dataclass(frozen=True)
class Road:
    """The reference line is the middle of the lane in which the ego starts."""

    segments: tuple[Segment, ...]
    lanes: tuple[Lane, ...]

    def pose(self, along_m: Floats, offset_m: Floats | float = 0.0) -> tuple[Floats, Floats, Floats]:
        """x, y and the road's heading at a distance along the reference line and to the left of it."""
        table = np.array([(s.x, s.y, s.heading, s.length_m, s.curvature) for s in self.segments])
        starts = np.cumsum(table[:, 3]) - table[:, 3]
        which = np.maximum(np.searchsorted(starts, along_m, side="right") - 1, 0)
        x, y, heading, _, curvature = table[which].T
        into = along_m - starts[which]
        half_turn = curvature * into / 2
        chord = into * np.sinc(half_turn / np.pi)
        x, y = x + chord * np.cos(heading + half_turn), y + chord * np.sin(heading + half_turn)
        heading = heading + 2 * half_turn
        return x - offset_m * np.sin(heading), y + offset_m * np.cos(heading), heading


@dataclass(frozen=True)
class Paving:
    """A piece of a road network, or of a line painted on it. `outline` has a row (x, y) per corner."""

    kind: PavingKind
    outline: Floats

    def __post_init__(self) -> None:
        _as_arrays(self, "outline")


@dataclass(frozen=True)
class Track:
    """A box on the move; `x` and `y` are its middle, and NaN while it is absent.

    `perceived_x` and `perceived_y` say where the ego's driver took it to be, and are NaN while the
    driver did not see it.
    """

    name: str
    kind: ActorKind
    length_m: float
    width_m: float
    x: Floats
    y: Floats
    heading: Floats
    speed_mps: Floats
    perceived_x: Floats | None = None
    perceived_y: Floats | None = None

    def __post_init__(self) -> None:
        _as_arrays(self, "x", "y", "heading", "speed_mps", "perceived_x", "perceived_y")


@dataclass(frozen=True)
class Landmark:
    """Something that stays where it is for the whole run."""

    kind: Literal["pedestrian", "sign", "goal"]
    x: float
    y: float


@dataclass(frozen=True)
class Light:
    """A traffic light, placed at the middle of the stop line that it guards."""

    x: float
    y: float
    heading: float
    colours: tuple[LightColour, ...]


@dataclass(frozen=True)
class Event:
    """Something that the ego did in the step that ends at `time_s`; `other` names the track it hit."""

    time_s: float
    kind: Literal["collision", "left_road", "ran_red_light", "arrived"]
    other: str | None = None


_NOBODY = Track("ego", "car", 0.0, 0.0, *np.empty((4, 0)))


@dataclass(frozen=True)
class Trace:
    """`signals` are series to plot and to state requirements on, named with their units; NaN where one has no value.

    Times rise, in steps that may be uneven. A trace needs neither a road nor an ego.
    """

    time_s: Floats
    road: Road = Road((), ())
    ego: Track = _NOBODY
    actors: tuple[Track, ...] = ()
    landmarks: tuple[Landmark, ...] = ()
    lights: tuple[Light, ...] = ()
    events: tuple[Event, ...] = ()
    signals: Mapping[str, Floats] = field(default_factory=dict)
    #: What the run's conditions were, such as `time_of_day`, `weather`, `friction` and `visibility_m`.
    conditions: Mapping[str, float | str] = field(default_factory=dict)
    #: Roads of any shape, junctions included, in place of `road` or beside it.
    paving: tuple[Paving, ...] = ()

    def __post_init__(self) -> None:
        _as_arrays(self, "time_s")

    @property
    def has_ego(self) -> bool:
        return len(self.ego.x) > 0

    def to_json(self, decimals: int = 4) -> dict[str, Any]:
        """The same structure as plain dictionaries and lists, with None for NaN."""
        return _plain(self, decimals)


def _plain(value: Any, decimals: int) -> Any:
    if is_dataclass(value):
        return {part.name: _plain(getattr(value, part.name), decimals) for part in fields(value)}
    if isinstance(value, Mapping):
        return {key: _plain(item, decimals) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item, decimals) for item in value]
    if isinstance(value, np.ndarray | np.floating | float):
        numbers: NDArray[Any] = np.round(np.asarray(value, dtype=float), decimals) + 0.0
        return np.where(np.isfinite(numbers), numbers.astype(object), np.array(None)).tolist()
    return value
