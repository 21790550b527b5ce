"""What an OpenSCENARIO export is written from."""

from collections.abc import Mapping
from dataclasses import dataclass

from ....scenarios.trace import Trace
from ....scenarios.variables import Floats
from ...simulator.layout import ARRIVAL_RADIUS


@dataclass(frozen=True)
class Town:
    """The map on which a test ran, in place of a road made from its trace. Actors go by their tracks' names."""

    name: str
    opendrive: str | None  # without it, a player must know the town by its name
    route: Floats  # a row (x, y, z) for each waypoint
    heights: Mapping[str, Floats]
    models: Mapping[str, str]
    light_ids: tuple[str, ...]


@dataclass(frozen=True)
class Staging:
    """Of the trace's ego, only the first frame counts. Without a limit, the test may last as long as the trace."""

    trace: Trace
    target_speed_mps: float
    arrival_radius_m: float = float(ARRIVAL_RADIUS)
    time_limit_s: float | None = None
    town: Town | None = None
