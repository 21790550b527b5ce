"""What is known about one scenario after it ran."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from .variables import Scenario

Status = Literal["pass", "violation", "error"]
STATUSES: tuple[Status, ...] = ("pass", "violation", "error")


@dataclass(frozen=True, slots=True)
class Outcome:
    """A scenario with its measures. An outcome from a prior may lack some measures and its duration.

    With `error` set the rig spoilt the run: it has no measures, and no model may learn from it.
    """

    scenario: Scenario
    measures: Mapping[str, float] = field(default_factory=dict)
    duration_s: float | None = None
    error: str | None = None
