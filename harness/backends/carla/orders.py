"""From a scenario of the `driving` space to the order by which its scene is staged."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from ....scenarios.errors import InputError
from ....scenarios.plugin import requiring_survival
from ....scenarios.sources.toml import load_space
from ....scenarios.space import Space
from ....scenarios.variables import Categorical, Range, Scenario, Value
from ..known_spaces import check_within

log = logging.getLogger(__name__)

SPEED, TREES, BUILDINGS = "vehicle_target_speed", "presence_of_trees", "presence_of_buildings"
#: What a space that leaves a variable out gets, where that is not 0.
_DEFAULTS: dict[str, Any] = {SPEED: 30, TREES: 1, BUILDINGS: 1}
_TRAFFIC = {
    "front": ("vehicle_in_front", "vehicle_in_front_two_wheeled"),
    "adjacent": ("vehicle_in_adjacent_lane", "vehicle_in_adjacent_two_wheeled"),
    "opposite": ("vehicle_in_opposite_lane", "vehicle_in_opposite_two_wheeled"),
}
_WEATHERS = ("Clear", "Cloudy", "Wet", "WetCloudy", "MidRain", "HardRain", "SoftRain")
_NOON, _NIGHT = 0, 2
JUNCTION = 3


class RouteFacts(NamedTuple):
    """The vehicles' places are indices into the spawn points of CARLA 0.9.10.1."""

    town: int
    goal: tuple[float, float, float]
    hero: int
    front: int
    adjacent: int | None  # Town01 has one lane each way
    opposite: int


#: The 24 routes of the RBST paper's rig (Giamattei, Pietrantuono and Russo), by road_type, road_ID and driving_task.
ROUTES = {
    (0, 0, 0): RouteFacts(1, (182.2, 330.64, 0.3), 31, 29, None, 35),
    (0, 1, 0): RouteFacts(1, (396.31, 190.71, 0.3), 163, 65, None, 130),
    (0, 2, 0): RouteFacts(3, (245.58, 1.6, 0.3), 227, 117, 119, 216),
    (0, 3, 0): RouteFacts(3, (126.69, 8.26, 0.28), 1, 147, 148, 104),
    (1, 0, 0): RouteFacts(1, (396.35, 300.41, 0.3), 125, 47, None, 126),
    (1, 1, 0): RouteFacts(1, (22.18, 330.46, 0.3), 108, 123, None, 54),
    (1, 2, 0): RouteFacts(3, (-84.7, -158.58, 0.28), 71, 130, 133, 50),
    (1, 3, 0): RouteFacts(3, (-88.2, -158.58, 0.28), 70, 133, 130, 50),
    (2, 0, 0): RouteFacts(1, (392.47, 19.92, 0.3), 187, 181, None, 184),
    (2, 1, 0): RouteFacts(1, (2.01, 295.86, 0.3), 57, 67, None, 108),
    (2, 2, 0): RouteFacts(5, (-230.4, -84.75, 0.3), 244, 301, 293, 282),
    (2, 3, 0): RouteFacts(3, (-36.63, -194.92, 0.28), 57, 127, 128, 264),
    (3, 0, 0): RouteFacts(5, (-220.05, -3.92, 0.3), 137, 59, 60, 127),
    (3, 0, 1): RouteFacts(5, (-184.59, -53.54, 0.6), 137, 59, 60, 127),
    (3, 0, 2): RouteFacts(5, (-191.56, 36.2, 0.6), 138, 60, 59, 127),
    (3, 1, 0): RouteFacts(5, (-188.08, -29.37, 0.6), 38, 34, 33, 131),
    (3, 1, 1): RouteFacts(5, (-159.7, 6.44, 0.3), 37, 33, 34, 131),
    (3, 1, 2): RouteFacts(5, (-220.04, -0.42, 0.6), 38, 34, 33, 131),
    (3, 2, 0): RouteFacts(5, (-44.2, -41.71, 0.45), 44, 275, 274, 206),
    (3, 2, 1): RouteFacts(5, (0.56, 6.05, 0.3), 44, 275, 274, 206),
    (3, 2, 2): RouteFacts(5, (-81.4, -0.75, 0.3), 43, 274, 275, 206),
    (3, 3, 0): RouteFacts(5, (24.74, -52.33, 0.3), 75, 77, 78, 218),
    (3, 3, 1): RouteFacts(5, (1.05, -94.89, 0.3), 75, 77, 78, 218),
    (3, 3, 2): RouteFacts(5, (52.13, -87.77, 0.3), 76, 78, 77, 218),
}


@cache
def rig_space() -> Space:
    """`driving`, in which a stack that crashes or hangs is a violation too."""
    return requiring_survival(load_space("driving"))


def check_space(space: Space, backend: str) -> None:
    own = rig_space()
    any_speed = tuple(Range(SPEED, 1.0, 200.0) if v.name == SPEED else v for v in own.variables)
    check_within(space, replace(own, variables=any_speed), backend)


def with_fixed(space: Space, wanted: Mapping[str, Value], why: str) -> tuple[Space, dict[str, Value]]:
    """The space with those variables held at one value, and which of them that changed."""
    variables, fixed = list(space.variables), {}
    for column, variable in enumerate(variables):
        value = wanted.get(variable.name)
        if value is None or (variable.size == 1 and variable.value(variable.low) == value):
            continue
        if any(condition.variable == variable.name for other in variables for condition in other.when):
            raise InputError(
                f"{variable.name} must stay at {value}, as {why}. Remove the `when` that names it."
            )
        variables[column], fixed[variable.name] = Categorical(variable.name, (value,)), value
    if fixed:
        log.warning(
            "Fixed for this session: %s, as %s.", ", ".join(f"{n} = {v}" for n, v in fixed.items()), why
        )
    return replace(space, variables=tuple(variables)), fixed


def order_for(scenario: Scenario, seed: int) -> dict[str, Any]:
    given: dict[str, Any] = dict.fromkeys(rig_space().names, 0) | _DEFAULTS | scenario
    values = {name: int(value) for name, value in given.items()}
    kind = values["road_type"]
    task = values["driving_task"] if kind == JUNCTION else 0
    route = ROUTES[kind, values["road_ID"], task]
    weather = _WEATHERS[values["weather"]] + ("Noon" if values["time_of_day"] == _NOON else "Sunset")
    return {
        "scenario": dict(scenario),
        "seed": seed,
        "town": f"Town{route.town:02}",
        "goal": list(route.goal),
        "turn_deg": turn_deg(kind, task),
        "junction": kind == JUNCTION,
        "spawn_points": {role: getattr(route, role) for role in ("hero", *_TRAFFIC)},
        # Each vehicle that takes part, and whether it has two wheels.
        "traffic": {role: bool(values[two]) for role, (there, two) in _TRAFFIC.items() if values[there]},
        "pedestrians": bool(values["pedestrian"]),
        "weather": weather.replace("MidRainNoon", "MidRainyNoon"),
        "night": values["time_of_day"] == _NIGHT,
        "hidden": [part for part, name in (("trees", TREES), ("buildings", BUILDINGS)) if not values[name]],
        "speed_kmh": float(given[SPEED]),
    }


def sky_of(scenario: Scenario) -> str:
    """The weather as the `driving` space calls it."""
    space = rig_space()
    return space.variables[space.column("weather")].label(scenario.get("weather", 0))


def turn_deg(road_type: int, driving_task: int) -> float:
    """To the left. At a junction the first exit is the right one, and the second the left."""
    return (0.0, -90.0, 90.0)[driving_task] if road_type == JUNCTION else (0.0, 90.0, -90.0)[road_type]
