"""A staging as an OpenSCENARIO 1.2 document. It needs the `export` extra.

Every position is that of an actor's middle, as in a trace, so each bounding box is centred on it.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from scenariogeneration import xosc

from ....scenarios.trace import Light, Trace, Track
from ....scenarios.variables import Floats
from ...results.record import Record
from .entries import ExportedTest, origin, xml_text
from .opendrive import light_id, opendrive
from .stagings import Staging, Town

EGO = "ego"
_MINOR_VERSION = 2
_PEDESTRIAN_M = 0.5
_TOP_SPEED_MPS, _ACCELERATION_MPS2, _BRAKING_MPS2, _STEERING = 100, 10, 20, 0.6
# A vertex stands at least every ten steps, and wherever the motion changes by a millimetre or a
# milliradian a step. Straight lines between them then miss no frame by as much as 2 cm.
_STEPS_BETWEEN_VERTICES, _SLIGHT_CHANGE = 10, 1e-3
_BULBS = {"red": "on;off;off", "amber": "off;on;off", "green": "off;off;on"}


class _Body(NamedTuple):
    blueprint: str  # ScenarioRunner takes this name for CARLA's model
    height_m: float
    mass_kg: float


_EGO_BODY = _Body("vehicle.lincoln.mkz_2017", 1.5, 1700)
_BODIES = {
    "car": _Body("vehicle.audi.a2", 1.55, 1300),
    "two_wheeler": _Body("vehicle.bh.crossbike", 1.7, 100),
    "pedestrian": _Body("walker.pedestrian.0001", 1.8, 75),
}


class _Daylight(NamedTuple):
    hour: int
    azimuth_deg: float  # clockwise from the north
    elevation_deg: float
    lux: float


class _Sky(NamedTuple):
    cloud_cover: str
    rain_mm_per_h: float
    wetness: str
    share_of_sunlight: float


# A midsummer day, far enough south for the sun to stand as it does in CARLA's presets.
_DAY = (2024, 6, 21)
_DAYLIGHT = {
    "noon": _Daylight(12, 180, 75, 100_000),
    "sunset": _Daylight(18, 285, 15, 15_000),
    "night": _Daylight(0, 0, -30, 0),
}
_SKIES = {
    "clear": _Sky("zeroOktas", 0, "dry", 1),
    "cloudy": _Sky("sixOktas", 0, "dry", 0.3),
    "wet": _Sky("zeroOktas", 0, "wetWithPuddles", 1),
    "wet and cloudy": _Sky("sixOktas", 0, "wetWithPuddles", 0.3),
    "soft rain": _Sky("sixOktas", 1.5, "moist", 0.3),
    "medium rain": _Sky("sevenOktas", 5, "wetWithPuddles", 0.2),
    "hard rain": _Sky("eightOktas", 20, "wetWithPuddles", 0.1),
}
_CLEAR_AIR_M = 100_000.0


def documents(
    staging: Staging, entry: ExportedTest, record: Record, road_file: str
) -> tuple[bytes | None, bytes]:
    """The road, and the scenario that names it as `road_file`. A town whose map was not kept goes by its name."""
    outcome = "; ".join(entry.breaches(record.space).values()) or entry.status
    description = f"Test {entry.test} of {record.space.name} ({outcome})"
    facts, town = _facts(entry, record), staging.town
    if town is None:
        road: bytes | None = _xml(opendrive(staging, xml_text(record.space.name)))
    else:
        facts["town"] = town.name
        road, road_file = (town.opendrive.encode(), road_file) if town.opendrive else (None, town.name)
    return road, _xml(_scenario(staging, road_file, description, facts))


def _xml(root: ElementTree.Element) -> bytes:
    """scenariogeneration's own writer doubles every pair of spaces, also in the user's text."""
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _facts(entry: ExportedTest, record: Record) -> dict[str, object]:
    facts: dict[str, object] = {"space": record.space.name, **origin(record)}
    for name, value in vars(entry).items():
        facts |= (
            {f"{name}.{key}": item for key, item in value.items()}
            if isinstance(value, dict)
            else {name: value}
        )
    return {name: value for name, value in facts.items() if value not in (None, ())}


def _scenario(staging: Staging, road_file: str, description: str, facts: Mapping[str, object]) -> Any:
    # The library holds the version in a global, which its objects look at as they are made.
    xosc.enumerations.VersionBase().setVersion(minor=_MINOR_VERSION)
    trace, town = staging.trace, staging.town
    entities, start = xosc.Entities(), xosc.Init()
    start.add_global_action(xosc.EnvironmentAction(_environment(trace.conditions)))
    entities.add_scenario_object(
        EGO, _entity(trace.ego, _EGO_BODY, "ego_vehicle", town), _controller(staging)
    )
    _place(start, EGO, trace.ego, town)
    start.add_init_action(EGO, xosc.ActivateControllerAction(lateral=True, longitudinal=True))
    goal_z = _mm(town.route[-1, 2]) if town else 0
    goals = [xosc.WorldPosition(_mm(m.x), _mm(m.y), goal_z) for m in trace.landmarks if m.kind == "goal"]
    for goal in goals:
        start.add_init_action(
            EGO, xosc.AssignRouteAction(_route(town)) if town else xosc.AcquirePositionAction(goal)
        )

    act = xosc.Act("the others", _from_time("start", 0))
    for track in (*trace.actors, *_bystanders(trace)):
        name = track.name.replace(" ", "_")
        entities.add_scenario_object(name, _entity(track, _BODIES[track.kind], "simulation", town))
        _place(start, name, track, town)
        if len(track.x) > 2:
            act.add_maneuver_group(_group(name, [_following(name, track, trace.time_s, town)], name))
    for number, light in enumerate(trace.lights):
        if town is None or town.light_ids:
            signal = town.light_ids[number] if town else light_id(number)
            switches = list(_switches(number, signal, light, trace.time_s))
            act.add_maneuver_group(_group(f"light {number + 1}", switches))

    board = xosc.StoryBoard(start, _ending(staging, goals))
    if act.maneuvergroup:  # the ego may be alone
        board.add_story(xosc.Story("test").add_act(act))
    scenario = xosc.Scenario(
        xml_text(description),
        "Hairpin",
        xosc.ParameterDeclarations(),
        entities,
        board,
        xosc.RoadNetwork(road_file),
        xosc.Catalog(),
        osc_minor_version=_MINOR_VERSION,
        header_properties=_properties(facts),
    )
    return scenario.get_element()


def _mm(value: float) -> float:
    return round(float(value), 3) + 0.0


def _route(town: Town) -> xosc.Route:
    route = xosc.Route("route")
    for point in town.route:
        route.add_waypoint(xosc.WorldPosition(*map(_mm, point)), xosc.RouteStrategy.shortest)
    return route


def _position(track: Track, step: int, town: Town | None) -> xosc.WorldPosition:
    z = _mm(town.heights[track.name][step]) if town else 0
    return xosc.WorldPosition(_mm(track.x[step]), _mm(track.y[step]), z, round(track.heading[step], 5) + 0.0)


def _properties(values: Mapping[str, object]) -> xosc.Properties:
    properties = xosc.Properties()
    for name, value in values.items():
        properties.add_property(xml_text(name), xml_text(value))
    return properties


def _environment(conditions: Mapping[str, float | str]) -> xosc.Environment:
    """What the trace does not state is as on a clear, dry noon."""
    light = _DAYLIGHT[str(conditions.get("time_of_day", "noon"))]
    sky = _SKIES[str(conditions.get("weather", "clear"))]
    falling = xosc.PrecipitationType.rain if sky.rain_mm_per_h else xosc.PrecipitationType.dry
    angles = (round(math.radians(degrees), 4) for degrees in (light.azimuth_deg, light.elevation_deg))
    weather = xosc.Weather(
        getattr(xosc.FractionalCloudCover, sky.cloud_cover),
        sun=xosc.Sun(light.lux * sky.share_of_sunlight, *angles),
        fog=xosc.Fog(conditions.get("visibility_m", _CLEAR_AIR_M)),
        precipitation=xosc.Precipitation(falling, sky.rain_mm_per_h),
    )
    road = xosc.RoadCondition(conditions.get("friction", 1.0), wetness=getattr(xosc.Wetness, sky.wetness))
    return xosc.Environment("conditions", xosc.TimeOfDay(False, *_DAY, light.hour, 0, 0), weather, road)


# Who takes part


def _bystanders(trace: Trace) -> Iterator[Track]:
    standing = (landmark for landmark in trace.landmarks if landmark.kind == "pedestrian")
    for number, spot in enumerate(standing, start=1):
        x, y, heading, speed = np.array([[spot.x], [spot.y], [0.0], [0.0]])
        yield Track(f"bystander {number}", "pedestrian", _PEDESTRIAN_M, _PEDESTRIAN_M, x, y, heading, speed)


def _entity(track: Track, body: _Body, role: str, town: Town | None) -> Any:
    body = body._replace(blueprint=town.models.get(track.name, body.blueprint)) if town else body
    two_wheeler = xosc.VehicleCategory.motorbike if town else xosc.VehicleCategory.bicycle
    box = xosc.BoundingBox(track.width_m, track.length_m, body.height_m, 0, 0, body.height_m / 2)
    if track.kind == "pedestrian":
        entity = xosc.Pedestrian(
            track.name, body.mass_kg, xosc.PedestrianCategory.pedestrian, box, body.blueprint
        )
    else:
        is_car, wheel_m = track.kind == "car", 0.7
        track_m, axle_m = _mm(0.85 * track.width_m * is_car), _mm(0.3 * track.length_m)
        entity = xosc.Vehicle(
            body.blueprint,
            xosc.VehicleCategory.car if is_car else two_wheeler,
            box,
            xosc.Axle(_STEERING, wheel_m, track_m, axle_m, wheel_m / 2),
            xosc.Axle(0, wheel_m, track_m, -axle_m, wheel_m / 2),
            _TOP_SPEED_MPS,
            _ACCELERATION_MPS2,
            _BRAKING_MPS2,
            body.mass_kg,
        )
    entity.add_property("type", role)
    return entity


def _controller(staging: Staging) -> xosc.Controller:
    """With the words by which ScenarioRunner and esmini each leave a vehicle to another program."""
    settings = {"module": "external_control", "esminiController": "ExternalController"}
    return xosc.Controller(
        "stack", _properties({**settings, "target_speed_mps": _mm(staging.target_speed_mps)})
    )


def _place(start: xosc.Init, name: str, track: Track, town: Town | None) -> None:
    at_once = xosc.TransitionDynamics(xosc.DynamicsShapes.step, xosc.DynamicsDimension.time, 0)
    start.add_init_action(name, xosc.TeleportAction(_position(track, 0, town)))
    start.add_init_action(name, xosc.AbsoluteSpeedAction(_mm(track.speed_mps[0]), at_once))


# What they do


def _from_time(name: str, time_s: float, point: str = "start") -> xosc.ValueTrigger:
    reached = xosc.SimulationTimeCondition(_mm(time_s), xosc.Rule.greaterOrEqual)
    return xosc.ValueTrigger(name, 0, xosc.ConditionEdge.none, reached, point)


def _event(name: str, time_s: float, action: Any) -> xosc.Event:
    event = xosc.Event(name, xosc.Priority.parallel)
    event.add_action(f"{name}: action", action)
    event.add_trigger(_from_time(f"{name}: time", time_s))
    return event


def _group(name: str, events: list[xosc.Event], actor: str | None = None) -> xosc.ManeuverGroup:
    group, maneuver = xosc.ManeuverGroup(f"{name}: group"), xosc.Maneuver(f"{name}: maneuver")
    for event in events:
        maneuver.add_event(event)
    if actor is not None:
        group.add_actor(actor)
    group.add_maneuver(maneuver)
    return group


def _following(name: str, track: Track, times: Floats, town: Town | None) -> xosc.Event:
    change = np.abs(np.diff([track.x, track.y, track.heading], n=2)).max(axis=0)
    needed = np.concatenate([[True], change > _SLIGHT_CHANGE, [True]])
    needed[::_STEPS_BETWEEN_VERTICES] = True
    steps = np.flatnonzero(needed).tolist()
    path = xosc.Trajectory(f"{name}: path", closed=False)
    path.add_shape(
        xosc.Polyline([_mm(times[step]) for step in steps], [_position(track, step, town) for step in steps])
    )
    action = xosc.FollowTrajectoryAction(
        path, xosc.FollowingMode.position, xosc.ReferenceContext.absolute, 1, 0
    )
    return _event(f"{name} moves", 0, action)


def _switches(number: int, signal: str, light: Light, times: Floats) -> Iterator[xosc.Event]:
    for step, colour in enumerate(light.colours):
        if step == 0 or colour != light.colours[step - 1]:
            action = xosc.TrafficSignalStateAction(signal, _BULBS[colour])
            yield _event(f"light {number + 1} is {colour} at {times[step]:g} s", times[step], action)


def _ending(staging: Staging, goals: list[xosc.WorldPosition]) -> xosc.Trigger:
    """Any one of these ends the run."""
    of_ego = {
        "ego hits a vehicle": xosc.CollisionCondition(xosc.ObjectType.vehicle),
        "ego hits a pedestrian": xosc.CollisionCondition(xosc.ObjectType.pedestrian),
        "ego leaves the road": xosc.OffroadCondition(1),
    }
    for goal in goals:
        of_ego["ego arrives"] = xosc.DistanceCondition(
            _mm(staging.arrival_radius_m),
            xosc.Rule.lessThan,
            goal,
            freespace=False,
            distance_type=xosc.RelativeDistanceType.euclidianDistance,
            coordinate_system=xosc.CoordinateSystem.entity,
        )
    conditions = [_from_time("time is up", staging.time_limit_s or staging.trace.time_s[-1], "stop")] + [
        xosc.EntityTrigger(name, 0, xosc.ConditionEdge.none, condition, EGO, triggeringpoint="stop")
        for name, condition in of_ego.items()
    ]
    trigger = xosc.Trigger("stop")
    for condition in conditions:
        trigger.add_conditiongroup(xosc.ConditionGroup("stop").add_condition(condition))
    return trigger
