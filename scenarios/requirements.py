"""What a run must satisfy, and how close it came to failing."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .traces.formula import Formula
from .variables import Floats

Number = TypeVar("Number", float, Floats)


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
        return f"{self.measure} {'above' if self.above else 'below'} {self.threshold:g}"


def measured(requirements: Iterable[Requirement]) -> list[Requirement]:
    """Those whose measure the backend itself has to give."""
    return [requirement for requirement in requirements if requirement.formula is None]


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
