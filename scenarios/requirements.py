"""What a run must satisfy, and how close it came to failing."""

import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .formula import Formula
from .variables import Floats

Number = TypeVar("Number", float, Floats)

#: Why a pass is vacuous.
VACUOUS = "a trigger never fired, or the run ended too soon to tell"


@dataclass(frozen=True)
class Requirement:
    """Holds while `measure` is strictly above (or below) `threshold`.

    With a `formula` over time, the measure is its robustness on the run's trace, and has the requirement's name.
    """

    name: str
    measure: str
    threshold: float
    above: bool
    formula: Formula | None = None

    @property
    def vacuity(self) -> str | None:
        """The measure that is 1 where a run passed but put the formula to no test."""
        return f"{self.name}_vacuous" if self.formula and self.formula.can_be_vacuous else None

    def margin(self, measured: Number) -> Number:
        """How far from the threshold a run stayed. Zero or less is a violation."""
        return measured - self.threshold if self.above else self.threshold - measured

    def describe(self) -> str:
        if self.formula:
            return self.formula.text
        return f"{self.measure} {self.bound}"

    @property
    def bound(self) -> str:
        """As "above 0", or "at least 0" for a threshold that `just_beyond` gave."""
        stated = 0.0 if abs(self.threshold) < 1e-300 else float(f"{self.threshold:.15g}")
        if self.threshold == just_beyond(stated, self.above):
            return f"at {'least' if self.above else 'most'} {stated:g}"
        return f"{'above' if self.above else 'below'} {self.threshold:g}"


def just_beyond(limit: float, above: bool) -> float:
    """The threshold of a requirement that `limit` itself still meets."""
    side = -math.inf if above else math.inf
    return math.nextafter(limit, side) if limit else math.copysign(sys.float_info.min, side)


def measured(requirements: Iterable[Requirement]) -> list[Requirement]:
    """Those whose measure the backend itself has to give."""
    return [requirement for requirement in requirements if requirement.formula is None]


def vacuous_in(requirements: Iterable[Requirement], measures: Mapping[str, float]) -> list[str]:
    """The names of those that a run with these measures passed without putting them to the test."""
    return [r.name for r in requirements if r.vacuity and measures.get(r.vacuity) == 1]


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
