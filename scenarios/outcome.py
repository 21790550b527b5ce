"""What is known about one scenario after it ran."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .variables import Scenario

Status = Literal["pass", "violation", "error", "invalid"]
STATUSES: tuple[Status, ...] = ("pass", "violation", "error", "invalid")
#: The statuses that say something of the system under test.
VERDICTS: tuple[Status, ...] = ("pass", "violation")


def judge(broken: bool, failed: bool, invalid: bool) -> Status:
    """The status of any run. Nothing that else is wrong with a result erases a violation.

    `failed`: its rig says so, or it lacks a targeted measure. `invalid`: the scenario could not be set up.
    """
    if broken:
        return "violation"
    return "invalid" if invalid else "error" if failed else "pass"


def is_avoidable(reference: Status | None) -> bool | None:
    """For a violation, from the status of the reference's run."""
    return reference == "pass" if reference in VERDICTS else None


@dataclass(frozen=True, slots=True)
class Outcome:
    """A scenario with its measures. An outcome from a prior may lack some measures and its duration.

    With `error` set the run gave no verdict: it has no measures, and no model may learn from it.
    """

    scenario: Scenario
    measures: Mapping[str, float] = field(default_factory=dict)
    duration_s: float | None = None
    error: str | None = None
    #: What the backend says of how it failed, such as what was hit. Failures with different ones are different modes.
    signature: str | None = None
    #: For a violation, whether the reference passes the same scenario. None where that is not known.
    avoidable: bool | None = None
    #: With `error`: the scenario could not be set up, and the rig is not at fault.
    invalid: bool = False


class Draw(NamedTuple):
    """How a test was drawn for an estimate. All of it is fixed before the test runs."""

    #: How much likelier its scenario is under the operating conditions than it was to be drawn.
    weight: float
    #: The chance that it would be drawn straight from those conditions. No weight is above the inverse.
    plain_share: float
    #: The chance of a violation or an error, as the sampler's model saw it.
    suspicion: float
