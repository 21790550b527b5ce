"""Weather, night, trees and buildings."""

from typing import Any, Dict

import carla

_NIGHT_SUN_DEG = -90.0
#: Each part of the scenery as a map layer and as a label of the objects in it.
_PARTS = {"trees": ("Foliage", "Vegetation"), "buildings": ("Buildings", "Buildings")}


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
