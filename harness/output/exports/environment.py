"""A trace's conditions as an OpenSCENARIO environment. It needs the `export` extra."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from scenariogeneration import xosc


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


def environment(conditions: Mapping[str, float | str]) -> xosc.Environment:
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
