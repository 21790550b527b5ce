"""What a run must satisfy, and how close it came to failing."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .variables import Floats

Number = TypeVar("Number", float, Floats)


@dataclass(frozen=True)
class Requirement:
    """Holds while `measure` is strictly above (or below) `threshold`."""

    name: str
    measure: str
    threshold: float
    above: bool

    def margin(self, measured: Number) -> Number:
        """How far from the threshold a run stayed. Zero or less is a violation."""
        return measured - self.threshold if self.above else self.threshold - measured

    def describe(self) -> str:
        return f"{self.measure} {'above' if self.above else 'below'} {self.threshold:g}"


def near_miss_scale(margins: Floats) -> float:
    """A margin that counts as small: the lower quartile of the different positive ones."""
    different = np.unique(margins[(margins > 0) & np.isfinite(margins)])
    return float(np.quantile(different, 0.25)) if len(different) else 1.0


def closeness(margins: Floats, scale: float | None = None) -> Floats:
    """Margins on a scale from 0 (far from failing) to 1 (a violation); NaN stays NaN.

    Rigs often write a huge number for "no such actor". Here it is merely far, so it cannot swamp a
    model or a mean, and no unit or magic value has to be known.
    """
    if scale is None:
        scale = near_miss_scale(margins)
    with np.errstate(over="ignore"):
        return scale / (scale + np.maximum(margins, 0.0))
