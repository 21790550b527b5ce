"""Problems whose failure rate is known, most of them from the literature on structural reliability.

A margin takes one column for each variable, and one of standard normal noise. Where there is no closed form, the rate
is an integral. `HELD_OUT` played no part in tuning.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import integrate, stats

from hairpin.scenarios import Space
from hairpin.scenarios.sources.toml import space_from_dict

NORMAL = {"min": -9.0, "max": 9.0, "distribution": "normal", "mean": 0.0, "sd": 1.0}
EVEN = {"min": 0.0, "max": 1.0}
beyond, depth = stats.norm.sf, stats.norm.isf


@dataclass(frozen=True)
class Problem:
    variables: list[dict[str, Any]]
    margin: Callable[[np.ndarray, np.ndarray], np.ndarray]
    rate: float
    constraints: list[str] = field(default_factory=list)

    @property
    def space(self) -> Space:
        variables = {f"x{at}": variable for at, variable in enumerate(self.variables)}
        requirements = {"safe": {"measure": "margin", "above": 0.0}}
        content = {"variables": variables, "requirements": requirements, "constraints": self.constraints}
        return space_from_dict(content, "problem")


def _along(x: np.ndarray) -> np.ndarray:
    return x.sum(axis=0) / math.sqrt(len(x))


def _over_normal(chance: Callable[[float], float]) -> float:
    return integrate.quad(lambda z: stats.norm.pdf(z) * chance(z), -9, 9, points=range(-8, 9), limit=400)[0]


def _four_branches(x: np.ndarray, _: np.ndarray) -> np.ndarray:
    along, across = (x[0] + x[1]) / math.sqrt(2), (x[0] - x[1]) / math.sqrt(2)
    return np.minimum(3.9 + 0.2 * across**2 - abs(along), math.sqrt(2) * (4.1 - abs(across)))


def _four_of_twenty(x: np.ndarray, _: np.ndarray) -> np.ndarray:
    return np.min([depth(2.5e-5) - _along(x[5 * part : 5 * part + 5]) for part in range(4)], axis=0)


_WEATHER, _WEATHER_DEPTHS = [0.9, 0.08, 0.019, 0.001], np.array([4.2, 3.5, 3.0, 1.8])


def _weather(x: np.ndarray, _: np.ndarray) -> np.ndarray:
    return _WEATHER_DEPTHS[x[0].astype(int)] - np.where(x[1] == 2, x[2], _along(x[3:]))


def _islands(x: np.ndarray, _: np.ndarray) -> np.ndarray:
    first = np.hypot(np.hypot(x[0] - 0.3, x[1] - 0.7), x[2] - 0.45)
    second = np.hypot(np.hypot(x[2] - 0.8, x[3] - 0.2), x[4] - 0.6)
    return np.minimum(first, second) - 0.023


def _oscillator(x: np.ndarray, _: np.ndarray) -> np.ndarray:
    mass, first, second, reach, force, time = x
    frequency = np.sqrt((first + second) / mass)
    return 3 * reach - abs(2 * force / (mass * frequency**2) * np.sin(frequency * time / 2))


def _normal(mean: float, sd: float) -> dict[str, Any]:
    return {"min": mean - 8 * sd, "max": mean + 8 * sd, "distribution": "normal", "mean": mean, "sd": sd}


def _stopping(x: np.ndarray, _: np.ndarray) -> np.ndarray:
    """The gap that is left, which stops at 0; and 1000 where there is no car ahead."""
    speed, gap, delay, surface, ahead = x
    left = (
        gap - speed * delay - speed**2 / (2 * np.array([8.0, 5.5, 3.0])[surface.astype(int)]) + speed**2 / 16
    )
    return np.where(ahead == 1, np.maximum(left, 0.0), 1000.0)


def _oscillator_rate() -> float:
    """The chance that the reach is too short, over the other variables."""
    means, sds = np.array(_OSCILLATOR).T
    x = (means + 1.5 * sds * stats.norm.ppf(_sobol(6))).T  # drawn wider, and weighted back
    weights = np.prod(
        [
            stats.norm.pdf(x[at], means[at], sds[at]) / stats.norm.pdf(x[at], means[at], 1.5 * sds[at])
            for at in (0, 1, 2, 4, 5)
        ],
        axis=0,
    )
    return float(np.mean(weights * stats.norm.cdf(x[3] - _oscillator(x, x) / 3, means[3], sds[3])))


def _stopping_rate() -> float:
    """The chance that the gap is allowed but too short, over the other variables. Their ranges cut off nothing."""
    unit, gap = _sobol(2).T, stats.lognorm(0.3, scale=math.exp(4.1))
    speed, delay = stats.norm.ppf(unit[0], 15, 3), stats.gamma.ppf(unit[1], 9, scale=0.06)
    needed = [speed * delay + speed**2 / (2 * grip) - speed**2 / 16 for grip in (8.0, 5.5, 3.0)]
    short = np.maximum(gap.cdf(needed) - gap.cdf(1.2 * speed), 0).mean(axis=1)
    return float(0.4 * short @ [0.85, 0.148, 0.002] / gap.sf(1.2 * speed).mean())


def _sobol(columns: int) -> np.ndarray:
    return stats.qmc.Sobol(columns, seed=0).random(2**16)


_OSCILLATOR = [(1, 0.05), (1, 0.1), (0.1, 0.01), (0.5, 0.05), (0.72, 0.11), (1, 0.12)]
_STOPPING = [
    {"min": 0.0, "max": 40.0, "distribution": "normal", "mean": 15.0, "sd": 3.0},
    {"min": 1.0, "max": 300.0, "distribution": "lognormal", "mean": 4.1, "sd": 0.3},
    {"min": 0.1, "max": 3.0, "distribution": "gamma", "shape": 9.0, "scale": 0.06},
    {"values": ["dry", "wet", "ice"], "weights": [0.85, 0.148, 0.002]},
    {"values": [0, 1], "weights": [0.6, 0.4]},
]

TUNED_ON = {
    "plane, 2": Problem([NORMAL] * 2, lambda x, _: depth(1e-4) - _along(x), 1e-4),
    "plane, 20": Problem([NORMAL] * 20, lambda x, _: depth(1e-4) - _along(x), 1e-4),
    "two sides, 10": Problem([NORMAL] * 10, lambda x, _: depth(5e-5) - abs(_along(x)), 1e-4),
    "four branches, 2": Problem(
        [NORMAL] * 2,
        _four_branches,
        2 * beyond(4.1) + _over_normal(lambda z: 2 * beyond(3.9 + 0.2 * z**2) * (abs(z) < 4.1)),
    ),
    "four planes, 20": Problem([NORMAL] * 20, _four_of_twenty, 1 - (1 - 2.5e-5) ** 4),
    "categories, 6": Problem(
        [{"values": list("abcd"), "weights": _WEATHER}, {"values": list("xyz")}, *[NORMAL] * 4],
        _weather,
        float(beyond(_WEATHER_DEPTHS) @ _WEATHER),
    ),
    "noisy, 5": Problem(
        [NORMAL] * 5, lambda x, noise: depth(1e-4) * math.hypot(1, 0.5) - _along(x) + 0.5 * noise, 1e-4
    ),
    "pass or fail, 5": Problem([NORMAL] * 5, lambda x, _: np.where(_along(x) > depth(1e-4), -1.0, 1.0), 1e-4),
    "two islands, 6": Problem([EVEN] * 6, _islands, 2 * 4 / 3 * math.pi * 0.023**3),
    "steep second region, 4": Problem(
        [NORMAL] * 4,
        lambda x, _: np.minimum(depth(2e-5) - x[0], 30 * (depth(8e-5) + _along(x[1:]))),
        1 - (1 - 2e-5) * (1 - 8e-5),
    ),
}

HELD_OUT = {
    "parabola, 2": Problem(
        [NORMAL] * 2,
        lambda x, _: 7.2 - x[1] - 0.5 * (x[0] - 0.1) ** 2,
        _over_normal(lambda z: beyond(7.2 - 0.5 * (z - 0.1) ** 2)),
    ),
    "product, 2": Problem(
        [NORMAL] * 2,
        lambda x, _: 8.0 - abs(x[0] * x[1]),
        _over_normal(lambda z: 2 * beyond(8.0 / max(abs(z), 1e-9))),
    ),
    "sphere, 10": Problem([NORMAL] * 10, lambda x, _: stats.chi2.isf(1e-4, 10) - (x**2).sum(axis=0), 1e-4),
    "exponentials, 20": Problem(
        [{"min": 0.0, "max": 40.0, "distribution": "exponential", "mean": 1.0}] * 20,
        lambda x, _: x.sum(axis=0) - stats.gamma.ppf(1e-4, 20),
        1e-4,
    ),
    "corner, 8": Problem([EVEN] * 8, lambda x, _: 0.9 - x[:4].min(axis=0), 1e-4),
    "oscillator, 6": Problem(
        [_normal(*pair) for pair in _OSCILLATOR],
        _oscillator,
        _oscillator_rate(),
    ),
    "stopping, 5": Problem(_STOPPING, _stopping, _stopping_rate(), ["x1 > 1.2 * x0"]),
    "very noisy, two sides, 3": Problem(
        [NORMAL] * 3,
        lambda x, noise: 5.5 - abs(x[0]) + noise,
        _over_normal(lambda z: beyond(5.5 - abs(z))),
    ),
}

#: Its margin gives no sign of a region in the midst of ordinary scenarios, which holds most of the rate.
UNWARNED = {
    "hidden island, 4": Problem(
        [NORMAL] * 4,
        lambda x, _: np.where((abs(x[1:3]) < depth(0.485)).all(axis=0), -1.0, depth(1e-4) - x[0]),
        1 - (1 - 1e-4) * (1 - 9e-4),
    )
}
