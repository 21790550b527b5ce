"""From a scenario of the `driving` space to the order by which a scene is staged."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from ....scenarios.errors import InputError
from ....scenarios.plugin import STACK_FAILED
from ....scenarios.requirements import Requirement
from ....scenarios.sources.toml import load_space
from ....scenarios.space import Space
from ....scenarios.variables import Categorical, Range, Scenario, Value
from ..known_spaces import check_within
from .routes import JUNCTION, ROUTES, turn_deg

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


@cache
def rig_space() -> Space:
    """`driving`, in which a stack that crashes or hangs is a violation too."""
    driving, survives = load_space("driving"), Requirement("stack_survives", STACK_FAILED, 1.0, above=False)
    return replace(
        driving, requirements=(*driving.requirements, survives), target=(*driving.target, survives.name)
    )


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
