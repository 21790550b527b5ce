"""A profile: the simulator's parameters, what each means and may be, and the TOML file that holds them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...scenarios.errors import InputError, unknown_name
from ...scenarios.io.text import read_toml
from ...scenarios.variables import Floats
from .layout import MAX_DELAY_S

SHIPPED = Path(__file__).with_name("pylot.toml")

ROAD_TYPES = ("straight", "left", "right", "junction")
TASKS = ("follow", "first-exit", "second-exit")
#: In the order of `route_number`.
ROUTE_NAMES = (
    *(f"{kind}-{road}" for kind in ROAD_TYPES[:3] for road in range(4)),
    *(f"junction-{road}-{task}" for road in range(4) for task in TASKS),
)


@dataclass(frozen=True)
class Parameter:
    """A calibration starts at `usual`, and expects to move it by about `spread`."""

    name: str
    usual: float
    spread: float
    low: float
    high: float
    meaning: str


P = Parameter


SECTIONS: dict[str, tuple[Parameter, ...]] = {
    "vehicle": (
        P("engine_mps2", 3.5, 0.4, 0.5, 12, "the ego's strongest acceleration"),
        P("brakes_mps2", 7.5, 0, 0.5, 20, "its strongest braking, where the tyres allow it"),
        P("dry_friction", 1.1, 0, 0.05, 2.5, "between the tyres and a dry road"),
        P("wet_friction", 0.9, 0, 0.05, 2.5, "between the tyres and a wet road"),
        P("crash_swerve_deg", 1.25, 0, 0, 20, "how far an off-centre impact turns the ego, per m/s of it"),
    ),
    "perception": (
        P("delay_s", 0.3, 0.1, 0, MAX_DELAY_S, "age of the picture that the driver acts on"),
        P("range_m", 20, 5, 1, 500, "how far away it makes out a car, middle to middle"),
        P("two_wheeler_visibility", 0.7, 0.15, 0.05, 1.5, "share of that range for a two-wheeler"),
        P("night_visibility", 0.95, 0.05, 0.05, 1, "share of the range at night"),
        P("rain_visibility", 0.95, 0.05, 0.05, 1, "share of the range in hard rain"),
        P("range_spread", 0.08, 0.03, 0, 0.3, "the range's deviation from run to run, as a share"),
        P("range_noise", 0.02, 0, 0, 0.3, "a perceived distance's deviation from frame to frame, as a share"),
    ),
    "planner": (
        P("standoff_m", 2, 0.7, 0, 20, "gap at which the Pylot-like driver wants to stand"),
        P("slowing_distance_m", 10, 3, 0.5, 100, "stretch before that over which it gives up its speed"),
        P("response_s", 0.3, 0, 0.1, 5, "time in which it tries to reach the speed it wants"),
        P("pedal_share", 0.7, 0.1, 0.1, 1, "share of the brakes that it uses for a vehicle ahead"),
        P("preview_m", 2.7, 0.3, 0, 10, "how early it steers into a bend"),
        P("cornering_mps2", 7, 0, 0.5, 15, "sideways acceleration that it accepts"),
    ),
    "traffic": (
        P("car_pull_mps2", 2.5, 0.7, 0.2, 10, "acceleration of other cars"),
        P("two_wheeler_pull_mps2", 1.5, 0.5, 0.2, 10, "acceleration of two-wheelers"),
        P("traffic_braking_mps2", 5, 1.5, 1, 10, "how hard they brake for a light"),
        P("wait_spread_s", 0.2, 0.1, 0, 5, "deviation of the lead's start from run to run"),
        P("speed_spread", 0.03, 0.02, 0, 0.25, "deviation of its speed from run to run, as a share"),
        P("light_spread_s", 0.5, 0, 0, 10, "deviation of the light's timing from run to run"),
    ),
    "rig": (
        P("startup_s", 100, 20, 0, 3600, "wall time before the first step"),
        P("time_limit_s", 707, 0, 1, 7200, "wall time at which a run is cut off"),
        P("lead_load", 0.05, 0.05, 0, 2, "share by which tracking a lead vehicle slows the rig"),
        P("pace_spread", 0.05, 0, 0, 0.25, "deviation of the rig's pace from run to run, as a share"),
    ),
}

SHARED = {parameter.name: parameter for section in SECTIONS.values() for parameter in section}


ROUTE = {
    parameter.name: parameter
    for parameter in (
        P("length_m", 100, 40, 30, 1000, "from the start to the goal"),
        P("lanes", 2, 0, 1, 2, "in the ego's direction; with 1 there is no adjacent vehicle"),
        P("bend_deg", 0, 0, -90, 90, "how far the route turns; left is positive"),
        P("bend_at_m", 50, 25, 15, 1000, "where the bend starts"),
        P("bend_radius_m", 16, 8, 9, 500, "its radius"),
        P("light_at_m", 70, 35, 10, 1000, "where the traffic light's stop line is"),
        P("red_from_s", 0, 8, -60, 600, "when the light turns red, after 3 s of amber"),
        P("red_until_s", 8, 15, -60, 600, "when it turns green"),
        P("gap_m", 35, 12, 6, 200, "the lead's head start, middle to middle"),
        P("car_wait_s", 2, 2, 0, 60, "how long a lead car stands before it pulls away"),
        P("car_speed_kmh", 25, 10, 3, 120, "the speed that it then keeps"),
        P("two_wheeler_wait_s", 3, 2, 0, 60, "how long a lead two-wheeler stands"),
        P("two_wheeler_speed_kmh", 20, 10, 3, 120, "the speed that it then keeps"),
        P(
            "contrast",
            1,
            0.1,
            0.6,
            1.3,
            "how well a two-wheeler stands out here, as a factor on its visibility",
        ),
        P("pace", 20, 3, 4, 100, "seconds of wall time for each simulated second"),
        P("pavement_m", 5, 0, 2, 50, "how far to the right the pedestrians stand"),
        P("sign_m", 10, 0, 0, 100, "how far to the right the nearest sign or light is mounted"),
    )
}


@dataclass(frozen=True)
class Profile:
    """`shared` holds the parameters of all routes, and `routes` each route's own, by its name."""

    shared: Mapping[str, float]
    routes: Mapping[str, Mapping[str, float]]

    @cached_property
    def route_columns(self) -> dict[str, Floats]:
        """Each route parameter, indexed by route number."""
        return {key: np.array([self.routes[name][key] for name in ROUTE_NAMES], dtype=float) for key in ROUTE}

    def changed(self, **shared: float) -> Self:
        return replace(self, shared={**self.shared, **_checked(shared, SHARED, "profile")})

    def to_toml(self, heading: str = "") -> str:
        lines = [f"# {line}" for line in heading.splitlines()]
        for section, parameters in SECTIONS.items():
            lines += ["", f"[{section}]"]
            lines += [f"{_setting(p.name, self.shared[p.name]):<32}# {p.meaning}" for p in parameters]
        lines += ["", "# Each route has:", *(f"#   {p.name:<28}{p.meaning}" for p in ROUTE.values())]
        for name in ROUTE_NAMES:
            lines += ["", f"[routes.{name}]", *(_setting(key, self.routes[name][key]) for key in ROUTE)]
        return "\n".join(lines).lstrip() + "\n"


def rounded(value: float) -> float:
    """To the four digits that a profile's file keeps."""
    return float(f"{value:.4g}")


def usual_route(name: str) -> dict[str, float]:
    """A route of which only the map is known: its turn, and its town."""
    kind, road, *task = name.split("-")
    turn = {"left": 90, "right": -90, "first": -90, "second": 90}.get(task[0] if task else kind, 0)
    # Town01 has one lane each way. The larger a town, the slower CARLA runs it.
    town = 5 if kind == "junction" or name == "right-2" else 1 if road in ("0", "1") else 3
    known = {"bend_deg": turn, "lanes": 1 if town == 1 else 2, "pace": {1: 13, 3: 20, 5: 26}[town]}
    return {key: float(parameter.usual) for key, parameter in ROUTE.items()} | known


def uncalibrated_profile() -> Profile:
    shared = {name: float(parameter.usual) for name, parameter in SHARED.items()}
    return Profile(shared, {name: usual_route(name) for name in ROUTE_NAMES})


@cache
def shipped_profile() -> Profile:
    return _read(SHIPPED, uncalibrated_profile())


def load_profile(path: str | Path | None = None) -> Profile:
    """The shipped profile, with whatever the file at `path` sets in its place."""
    return shipped_profile() if path is None else _read(Path(path).expanduser(), shipped_profile())


def _read(path: Path, base: Profile) -> Profile:
    shared, routes = dict(base.shared), dict(base.routes)
    content = read_toml(path)
    if not content:
        raise InputError(f"{path}: sets no parameter. Write one with hairpin calibrate, or use plain sim.")
    for section, given in content.items():
        if section in SECTIONS:
            shared |= _checked(given, {p.name: p for p in SECTIONS[section]}, f"{path}, [{section}]")
        elif section == "routes":
            for name, own in _table(given, f"{path}, [routes]").items():
                if name not in routes:
                    raise unknown_name("route", name, ROUTE_NAMES, f"{path}, [routes]")
                routes[name] = {**routes[name], **_checked(own, ROUTE, f"{path}, [routes.{name}]")}
        else:
            raise _misplaced(section, str(path)) or unknown_name(
                "section", section, [*SECTIONS, "routes"], str(path)
            )
    if shared["time_limit_s"] <= shared["startup_s"]:
        raise InputError(f"{path}, [rig]: time_limit_s leaves no time after startup_s. Raise it.")
    return Profile(shared, routes)


def _table(given: Any, place: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(
            f"{place}: expected a section of settings, found {given!r}. Put its name in brackets."
        )
    return given


def _checked(given: Any, known: Mapping[str, Parameter], place: str) -> dict[str, float]:
    for name, value in _table(given, place).items():
        if name not in known:
            raise _misplaced(name, place) or unknown_name("parameter", name, known, place)
        low, high = known[name].low, known[name].high
        if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
            raise InputError(f"{place}: {name} is {value!r}. It must be a number from {low:g} to {high:g}.")
        if name == "lanes" and value not in (1, 2):
            raise InputError(f"{place}: lanes is {value!r}. It must be 1 or 2.")
    return {name: float(value) for name, value in given.items()}


def _misplaced(name: str, place: str) -> InputError | None:
    homes = {p.name: section for section, parameters in SECTIONS.items() for p in parameters}
    home = homes.get(name, "routes.NAME" if name in ROUTE else None)
    return InputError(f"{place}: {name} belongs under [{home}]. Move it there.") if home else None


def _setting(name: str, value: float) -> str:
    return f"{name} = {value:.10g}"
