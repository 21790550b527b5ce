"""A system with 40 inputs, 13 attributes of its environment and ten exceptions of varied shape.

It stands in for the subject of Watkins and Davalos, which is not public. Each exception covers the share
of the space that their Table I gives. A run throws at most one, and says only which: no measure tells
how near it came.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hairpin.scenarios import Categorical, Range, Requirement, Scenario, Space

SHARES = {
    1: 0.0119,
    2: 0.0238,
    3: 0.0022,
    4: 0.0163,
    5: 0.0005,
    6: 0.022,
    7: 0.02,
    8: 0.0006,
    9: 0.0008,
    10: 0.0015,
}
MENDED, NEW_SHARE = 4, 0.001

_LOADS = ("cpu", "memory", "disk", "network", "queue", "uptime", "latency", "heat", "cache")
_VARIABLES = (
    *(Range(f"x{i}", 0.0, 1.0) for i in range(28)),
    *(Range(f"n{i}", 0, 19, integer=True) for i in range(6)),
    *(Categorical(f"c{i}", (0, 1, 2, 3)) for i in range(6)),
    *(Range(name, 0.0, 1.0) for name in _LOADS),
    Range("hour", 0, 23, integer=True),
    Range("users", 0, 99, integer=True),
    Categorical("weekday", tuple(range(7))),
    Categorical("tier", (0, 1, 2)),
)
NAMES = tuple(variable.name for variable in _VARIABLES)
_REQUIREMENTS = tuple(Requirement(f"no_exception_{k}", f"exception_{k}", 1.0, above=False) for k in SHARES)
SPACE = Space("exceptions", _VARIABLES, _REQUIREMENTS, tuple(r.name for r in _REQUIREMENTS), NAMES)

Values = Mapping[str, Any]  # numbers, or arrays of them


def _box(v: Values, share: float, **middles: float) -> Any:
    half = share ** (1 / len(middles)) / 2
    return math.prod(abs(v[name] - middle) < half for name, middle in middles.items()) > 0


def _squared(v: Values, **middles: float) -> Any:
    return sum((v[name] - middle) ** 2 for name, middle in middles.items())


# Each covers exactly the share `p`, and has variables of its own. The rarest is thrown first.
_SHAPES: dict[int, Callable[[Values, float], Any]] = {
    5: lambda v, p: (v["weekday"] == 6) & (v["hour"] >= 22) & (v["queue"] > 1 - 84 * p),
    8: lambda v, p: _box(v, p, x0=0.3, x1=0.55, x2=0.8, disk=0.45),
    9: lambda v, p: (v["c0"] == 2) & (((v["x3"] - 0.6) / 4) ** 2 + (v["latency"] - 0.35) ** 2 < p / math.pi),
    10: lambda v, p: (v["uptime"] * 3 % 1 > 0.94) & (v["memory"] > 1 - p / 0.06),
    3: lambda v, p: _squared(v, x4=0.4, x5=0.7, heat=0.6) < (3 * p / (4 * math.pi)) ** (2 / 3),
    1: lambda v, p: (v["n0"] >= 8) & (v["n0"] <= 9) & _box(v, 10 * p, x6=0.25),
    4: lambda v, p: abs(v["x7"] - v["network"]) < 1 - math.sqrt(1 - p),
    7: lambda v, p: _box(v, p / 2, x8=0.2, cache=0.25) | _box(v, p / 2, x8=0.75, cache=0.8),
    6: lambda v, p: abs(_squared(v, x9=0.5, x10=0.45) - 0.02) < p / (2 * math.pi),
    2: lambda v, p: v["x11"] + v["x12"] + v["cpu"] > 3 - (6 * p) ** (1 / 3),
}
#: The variables that decide each exception.
DECIDING = {
    1: ("n0", "x6"),
    2: ("x11", "x12", "cpu"),
    3: ("x4", "x5", "heat"),
    4: ("x7", "network"),
    5: ("weekday", "hour", "queue"),
    6: ("x9", "x10"),
    7: ("x8", "cache"),
    8: ("x0", "x1", "x2", "disk"),
    9: ("c0", "x3", "latency"),
    10: ("uptime", "memory"),
}


def thrown(values: Values, released: bool = False) -> Any:
    """The exception's code, or 0. The next release mends one, and throws its code for a new reason."""
    code, free = 0, 1.0
    for number, shape in _SHAPES.items():
        if not (released and number == MENDED):
            code = code + number * ((code == 0) & shape(values, SHARES[number] / free))
        free -= SHARES[number]
    if released:
        code = code + MENDED * ((code == 0) & _box(values, NEW_SHARE / free, x20=0.35, x21=0.6, x22=0.7))
    return code


def codes(points: np.ndarray, released: bool = False) -> np.ndarray:
    return thrown(dict(zip(NAMES, points.T, strict=True)), released)


def measures(code: int) -> dict[str, float]:
    return {f"exception_{k}": float(code == k) for k in SHARES} | {"exception": float(code > 0)}


def run(scenario: Scenario) -> dict[str, float]:
    return measures(thrown(scenario)) | {"duration_s": 1.0}


def run_release(scenario: Scenario) -> dict[str, float]:
    return measures(thrown(scenario, released=True)) | {"duration_s": 1.0}
