"""A run's scene: who stands where at the start, the weather, and the trees and buildings."""

import random
from typing import Any, Dict, List, Optional

import carla

from . import route as routes
from .route import Route, StagingError

_EGO_MODELS = ("vehicle.lincoln.mkz_2017", "vehicle.lincoln.mkz2017")
_CARS = ("vehicle.audi.tt", "vehicle.audi.a2")
_TWO_WHEELERS = ("vehicle.kawasaki.ninja", "vehicle.yamaha.yzf")
_LIFT_M = 0.5  # a spawn that touches the ground collides with it
_PEDESTRIANS, _PEDESTRIAN_SPACING_M = 18, 10.0
_FRONT_AHEAD_M, _ADJACENT_AHEAD_M, _OPPOSITE_AHEAD_M = 16.0, 8.0, 40.0
_FARTHEST_OTHER_M = 150.0

_NIGHT_SUN_DEG = -90.0
#: Each part of the scenery as a map layer and as a label of the objects in it.
_PARTS = {"trees": ("Foliage", "Vegetation"), "buildings": ("Buildings", "Buildings")}


class Cast:
    """Vehicles start at the order's spawn points, which must fit the route, or else at places derived from it."""

    def __init__(self, client: Any, world: Any, order: Dict[str, Any]) -> None:
        self._client, self._world, self._order = client, world, order
        self.town = world.get_map()
        self.notes: List[str] = []
        self.vehicles: Dict[str, Any] = {}
        self.pedestrians: List[Any] = []
        self.spawned: List[int] = []
        self._spawn_points = [] if order["derive_starts"] else self.town.get_spawn_points()
        if not self._spawn_points and not order["derive_starts"]:
            self.notes.append("This town has no spawn points, so the starts are derived from the goal.")
        self.route = self._choose_route()

    def spawn(self) -> None:
        """In one batch and without a tick, so that whoever waits for the hero finds the scene complete."""
        library = self._world.get_blueprint_library()
        places = {role: self.place(role) for role in self._order["traffic"]}
        cast = [
            (role, _vehicle(library, _TWO_WHEELERS if two else _CARS, 2 if two else 4), _above(places[role]))
            for role, two in sorted(self._order["traffic"].items())
            if places[role] is not None
        ]
        self.notes += ["This road has no lane for the {} vehicle.".format(r) for r in places if not places[r]]
        if self._order["pedestrians"]:
            people = sorted(library.filter("walker.pedestrian.*"), key=lambda blueprint: blueprint.id)
            rng = random.Random(self._order["seed"])
            cast += [
                ("pedestrian", rng.choice(people), _above(spot, 1.2)) for spot in self._pedestrian_spots()
            ]
        cast.append(("hero", _vehicle(library, _EGO_MODELS, 4), _above(self.route.waypoints[0])))

        commands = []
        for role, blueprint, transform in cast:
            if blueprint.has_attribute("role_name"):
                blueprint.set_attribute("role_name", role)
            if blueprint.has_attribute("is_invincible"):  # the collision sensor can miss one that is
                blueprint.set_attribute("is_invincible", "false")
            commands.append(carla.command.SpawnActor(blueprint, transform))
        answers = self._client.apply_batch_sync(commands, False)
        self.spawned = [answer.actor_id for answer in answers if not answer.error]
        actors = {actor.id: actor for actor in self._world.get_actors(self.spawned)}
        for (role, _, _), answer in zip(cast, answers):
            if role == "pedestrian":  # a lamp post may stand in the way of one
                self.pedestrians += [] if answer.error else [actors[answer.actor_id]]
            elif answer.error:
                raise StagingError("The {} vehicle could not be spawned: {}".format(role, answer.error))
            else:
                self.vehicles[role] = actors[answer.actor_id]
        if self._order["pedestrians"] and not self.pedestrians:
            raise StagingError("No pedestrian could be spawned beside this road.")
        for vehicle in self.vehicles.values() if self._order["night"] else ():
            vehicle.set_light_state(carla.VehicleLightState.HighBeam)

    def adopt(self) -> None:
        """Take over the scene that the paper's Pylot has staged. Each vehicle is still near its spawn point."""
        actors = self._world.get_actors()
        self.pedestrians, vehicles = list(actors.filter("walker.*")), list(actors.filter("vehicle.*"))
        for role in ["hero", *self._order["traffic"]]:
            start = self.route.waypoints[0] if role == "hero" else self.place(role)
            if start is not None and vehicles:
                distances = [
                    vehicle.get_location().distance(start.transform.location) for vehicle in vehicles
                ]
                self.vehicles[role] = vehicles.pop(distances.index(min(distances)))
        if "hero" not in self.vehicles:
            raise StagingError("The world holds no vehicle.")

    def start_traffic(self) -> None:
        for role, vehicle in self.vehicles.items():
            if role != "hero":
                vehicle.set_autopilot(True, self._order["traffic_port"])

    def _choose_route(self) -> Route:
        order = self._order
        goal = routes.goal_waypoint(self.town, order["goal"])
        if not self._spawn_points:
            return routes.plan_backwards(goal, order["turn_deg"], order["junction"])
        route = routes.plan(self._at_spawn_point("hero"), goal)
        if route is None or not (order["trust_spawn_points"] or route.suits(order["turn_deg"])):
            raise self._misfit("hero")
        return route

    def _at_spawn_point(self, role: str) -> Any:
        index = self._order["spawn_points"][role]
        if index >= len(self._spawn_points):
            raise self._misfit(role)
        return self.town.get_waypoint(self._spawn_points[index].location)

    def _misfit(self, role: str) -> StagingError:
        order = self._order
        return StagingError(
            "Spawn point {} of {}, for the {} vehicle, does not match the route to ({:g}, {:g}).".format(
                order["spawn_points"][role], order["town"], role, *order["goal"][:2]
            )
        )

    def place(self, role: str) -> Any:
        """Where that vehicle starts, or None if the road has no lane for it."""
        far_m = self._order.get("oncoming_from_m")
        if role == "opposite" and far_m:
            lanes = map(oncoming, reversed(routes.follow(self.route.waypoints[0], far_m)))
            return next((lane for lane in lanes if lane is not None), None)
        if self._spawn_points:
            if self._order["spawn_points"][role] is None:
                return None
            known = self._at_spawn_point(role)
            if not (self._order["trust_spawn_points"] or self._fits(role, known)):
                raise self._misfit(role)
            return known
        if role == "front":
            return self._ahead(_FRONT_AHEAD_M)
        if role == "adjacent":
            return next(iter(routes.neighbours(self._ahead(_ADJACENT_AHEAD_M))), None)
        candidates = (self._ahead(_OPPOSITE_AHEAD_M - back) for back in range(0, 40, 4))
        return next((lane for lane in map(oncoming, candidates) if lane is not None), None)

    def _fits(self, role: str, waypoint: Any) -> bool:
        location, start = waypoint.transform.location, self.route.waypoints[0].transform
        place = self.route.place(location.x, location.y)
        if role == "front":
            return abs(place.left) < 1.5 and 6 < place.along < self.route.length_m
        if role == "adjacent":
            return 2 < abs(place.left) < 5 and -30 < place.along < self.route.length_m
        return abs(place.left) > 2 and location.distance(start.location) < _FARTHEST_OTHER_M

    def _ahead(self, distance_m: float) -> Any:
        return self.route.waypoints[min(round(distance_m / routes.STEP_M), len(self.route.waypoints) - 1)]

    def _pedestrian_spots(self) -> List[Any]:
        """Along the sidewalks ahead of the ego and of the oncoming vehicle's place, in turn."""
        length_m, stride = (
            _PEDESTRIANS / 2 * _PEDESTRIAN_SPACING_M,
            round(_PEDESTRIAN_SPACING_M / routes.STEP_M),
        )
        own = self.route.waypoints + routes.follow(self.route.waypoints[-1], length_m)[1:]
        opposite = self.place("opposite")
        lanes = [own] + ([routes.follow(opposite, length_m)] if opposite else [])
        beside = [lane[at] for at in range(stride, len(own), stride) for lane in lanes if at < len(lane)]
        spots = (self.town.get_waypoint(w.transform.location, True, carla.LaneType.Sidewalk) for w in beside)
        return [spot for spot in spots if spot is not None][:_PEDESTRIANS]


def set_weather(world: Any, order: Dict[str, Any]) -> None:
    """Night is the sunset's weather with the sun straight below. CARLA's own night presets add thick fog."""
    preset, weather = getattr(carla.WeatherParameters, order["weather"]), carla.WeatherParameters()
    for name in dir(preset):  # the presets are shared, so they must not be changed
        if name.islower() and isinstance(getattr(preset, name), float):
            setattr(weather, name, getattr(preset, name))
    if order["night"]:
        weather.sun_altitude_angle = _NIGHT_SUN_DEG
    world.set_weather(weather)


def show_part(world: Any, part: str, shown: bool, by_layer: bool) -> None:
    layer, label = _PARTS[part]
    if by_layer:
        (world.load_map_layer if shown else world.unload_map_layer)(getattr(carla.MapLayer, layer))
    else:
        things = world.get_environment_objects(getattr(carla.CityObjectLabel, label))
        world.enable_environment_objects([thing.id for thing in things], shown)


def oncoming(waypoint: Any) -> Optional[Any]:
    lane = None if waypoint.is_junction else waypoint
    for _ in range(12):
        if lane is None or (lane.lane_id * waypoint.lane_id < 0 and routes.is_driving(lane)):
            return lane
        # Beyond the middle of the road, a lane's own right is our left.
        lane = lane.get_left_lane() if lane.lane_id * waypoint.lane_id > 0 else lane.get_right_lane()
    return None


def _vehicle(library: Any, wanted: Any, wheels: int) -> Any:
    """The models' names differ between versions."""
    fitting = [
        b for b in library.filter("vehicle.*") if b.get_attribute("number_of_wheels").as_int() == wheels
    ]
    if not fitting:
        raise StagingError("This CARLA has no vehicle with {} wheels.".format(wheels))
    return min(fitting, key=lambda b: (wanted.index(b.id) if b.id in wanted else len(wanted), b.id))


def _above(waypoint: Any, lift_m: float = _LIFT_M) -> Any:
    at = waypoint.transform
    return carla.Transform(carla.Location(at.location.x, at.location.y, at.location.z + lift_m), at.rotation)
