"""How one of Scenic's distributions becomes a variable, and how that variable's value becomes its draw."""

from __future__ import annotations

import enum
import math
import random
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any, Sequence

from scenic.core import distributions as scenic
from scenic.core.lazy_eval import needsSampling

#: A normal distribution has no ends, but a variable needs them. 6 draws in 100,000 lie beyond.
_DEVIATIONS = 4.0
_SHARE = {"min": 0.0, "max": 1.0}
CHOICES = (scenic.Options, scenic.UniformDistribution)
SEARCHABLE = (scenic.Range, scenic.Normal, scenic.DiscreteRange, *CHOICES)


class VerifaiRange(scenic.Range):
    """VerifAI's parameters as Scenic's own, so that VerifAI need not be installed."""

    def __init__(self, low: Any, high: Any, buckets: int | None = None, weights: Any = None) -> None:
        super().__init__(low, high)
        self.bucket_weights = list(weights or ())


class VerifaiParameter:
    @staticmethod
    def withPrior(dist: Any, buckets: Any = None) -> Any:
        return dist


STAND_INS = {
    "VerifaiRange": VerifaiRange,
    "VerifaiDiscreteRange": scenic.DiscreteRange,
    "VerifaiOptions": scenic.Options,
    "VerifaiParameter": VerifaiParameter,
}


@dataclass
class Draw:
    """`variable` is as a space file would have it. `form` says what its value stands for:

    - number: the draw itself;
    - share: how far it lies between bounds, or along a list, that are themselves random;
    - option: one of `labels`, which name the options in their order;
    - kind: the type of a manoeuvre, say, where the options differ from scene to scene.
    """

    form: str
    variable: dict[str, Any]
    labels: list[Any] = field(default_factory=list)
    #: Whether its values are names for things, so that a space file can add none.
    is_closed: bool = False

    def drawn(self, value: Any, dist: Any, sampled: Any) -> Any:
        """`sampled` has the values of what `dist` depends on."""
        if not isinstance(dist, CHOICES):
            return _at_share(value, dist, sampled) if self.form == "share" else value
        options = options_of(dist, sampled)
        if self.form == "kind":
            if alike := [option for option in options if _kind(option) == value]:
                return random.choice(alike)
            raise scenic.RejectionException(f"no option is {value}")
        if self.form == "share":
            weights = _weights(dist) or [1] * len(options)
            return options[_index_at(value, weights)]
        if value not in self.labels:  # the space file has values of its own
            return value
        if len(options) != len(self.labels):
            return random.choice(options)
        return options[self.labels.index(value)]


def share_draw() -> Draw:
    return Draw("share", _SHARE)


def draw_of(dist: Any, surveyed: Sequence[Sequence[Any]] = ()) -> Draw | None:
    """None where it has one outcome. `surveyed` are the options that a choice had in many scenes."""
    if isinstance(dist, scenic.UniformDistribution):
        return _changing_choice([options for options in surveyed if options])
    if isinstance(dist, scenic.Options):
        return _choice(dist.options, _labels(dist.options), _weights(dist))
    numbers = [vars(dist)[name] for name in ("mean", "stddev", "low", "high") if name in vars(dist)]
    if any(map(needsSampling, numbers)):
        return share_draw()
    numbers = [float(number) for number in numbers]
    variable: dict[str, Any]
    if isinstance(dist, scenic.Normal):
        low, high = _normal_bounds(*numbers)
        variable = {
            "min": low,
            "max": high,
            "distribution": "normal",
            "mean": numbers[0],
            "sd": abs(numbers[1]),
        }
    elif isinstance(dist, scenic.DiscreteRange):
        variable = {"min": math.ceil(numbers[0]), "max": math.floor(numbers[1]), "integer": True}
        variable.update({"weights": list(dist.weights)} if dist.weights else {})
    else:
        low, high = sorted(numbers)
        variable = {"min": low, "max": high}
        if weights := vars(dist).get("bucket_weights"):
            edges = [low + (high - low) * n / len(weights) for n in range(len(weights))]
            variable.update(distribution="histogram", edges=[*edges, high], weights=weights)
    return Draw("number", variable) if variable["min"] < variable["max"] else None


def options_of(dist: Any, sampled: Any) -> list[Any]:
    options: list[Any] = []
    for option in dist.options:
        options += sampled[option] if isinstance(option, scenic.StarredDistribution) else [sampled[option]]
    return options


def _choice(options: Sequence[Any], labels: list[Any], weights: Sequence[float] | None) -> Draw | None:
    """A value that is listed twice is twice as likely."""
    summed: dict[Any, float] = {}
    for label, weight in zip(labels, weights or [1] * len(labels)):
        summed[label] = summed.get(label, 0) + weight
    values = list(summed)
    are_numbers = all(type(value) in (int, float) for value in values)
    if are_numbers:
        values.sort()
    variable = {"values": values, "ordered": are_numbers}
    if len(set(summed.values())) > 1:
        variable["weights"] = [summed[value] for value in values]
    is_closed = any(type(label) is str and label is not option for label, option in zip(labels, options))
    return Draw("option", variable, labels, is_closed) if len(values) > 1 else None


def _changing_choice(surveyed: Sequence[Sequence[Any]]) -> Draw | None:
    if max(map(len, surveyed), default=0) < 2:
        return None
    kinds = {_kind(option) for options in surveyed for option in options}
    if len(kinds) > 1 and "" not in kinds:
        return Draw("kind", {"values": sorted(kinds)}, is_closed=True)
    if len(set(map(len, surveyed))) > 1:
        return share_draw()
    labels = {tuple(_labels(options)) for options in surveyed}
    return _choice(surveyed[0], list(labels.pop()) if len(labels) == 1 else _numbered(surveyed[0]), None)


def _labels(options: Sequence[Any]) -> list[Any]:
    """Plain values stand for themselves, and other things go by their names."""
    values = [
        option.item() if type(option).__module__ == "numpy" and not option.shape else option
        for option in options
    ]
    is_plain = [
        type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)) for value in values
    ]
    if all(is_plain) and len({(type(v) is bool, v) for v in values}) == len({*values}) == len(
        {*map(str, values)}
    ):
        return values
    names = [_name(value) for value in values]
    if not all(names):
        return [name or number for name, number in zip(names, _numbered(names))]
    return names if len(set(names)) == len(names) else [f"{name}_{n}" for n, name in enumerate(names, 1)]


def _numbered(options: Sequence[Any]) -> list[Any]:
    return [f"option_{number}" for number in range(1, len(options) + 1)]


def _name(option: Any) -> str:
    if isinstance(option, scenic.Distribution):
        return ""
    if isinstance(option, enum.Enum):
        return option.name
    if isinstance(option, type):
        return option.__name__
    if any(base.__name__ == "Behavior" for base in type(option).__mro__):
        return type(option).__name__
    if isinstance(uid := getattr(option, "uid", None), str):  # a part of the road network
        return uid
    if _kind(option) and (lane := getattr(option, "startLane", None)):  # a manoeuvre
        return f"{_kind(option)}_from_{lane.uid}"
    text = _kind(option) or str(option)
    return text if len(text) <= 40 and "0x" not in text else ""


def _kind(option: Any) -> str:
    return kind.name if isinstance(kind := getattr(option, "type", None), enum.Enum) else ""


def _weights(dist: Any) -> list[float] | None:
    weights = vars(dist).get("optWeights")
    return list(weights.values()) if weights else None


def _index_at(share: float, weights: Sequence[float]) -> int:
    left = share * sum(weights)
    for index, weight in enumerate(weights):
        left -= weight
        if left < 0:
            return index
    return len(weights) - 1


def _normal_bounds(
    mean: float, sd: float, low: float = -math.inf, high: float = math.inf
) -> tuple[float, float]:
    reach = _DEVIATIONS * abs(sd)
    return low if math.isfinite(low) else min(mean, high) - reach, high if math.isfinite(high) else max(
        mean, low
    ) + reach


def _at_share(share: float, dist: Any, sampled: Any) -> Any:
    """The inverse of its distribution function, so an even share gives Scenic's own distribution."""
    numbers = [sampled[vars(dist)[name]] for name in ("mean", "stddev", "low", "high") if name in vars(dist)]
    if isinstance(dist, scenic.Normal):
        if not numbers[1]:
            return numbers[0]
        normal, bounds = NormalDist(numbers[0], abs(numbers[1])), _normal_bounds(*numbers)
        low, high = map(normal.cdf, bounds)
        found = normal.inv_cdf(min(max(low + share * (high - low), 1e-300), 1 - 1e-16))
        return min(max(found, bounds[0]), bounds[1])
    low, high = numbers
    if not isinstance(dist, scenic.DiscreteRange):
        return low + share * (high - low)
    low, high = math.ceil(low), math.floor(high)
    if high < low:
        raise scenic.RejectionException(dist.emptyMessage)
    return (
        low + _index_at(share, dist.weights)
        if dist.weights
        else min(low + int(share * (high - low + 1)), high)
    )
