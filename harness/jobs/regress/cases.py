"""One scenario's verdicts on the old version and the new."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ....scenarios.variables import Floats, Scenario
from ...results.regression import Change

Verdict = frozenset[str]  # the targeted requirements that a run broke

FEWEST_REPEATS = 2
_MOST_ERRORS = 3


@dataclass
class Case:
    scenario: Scenario
    point: Floats
    #: Whether `before` was seen on the old version. Otherwise it is the oracle's, or None where that is in doubt.
    observed: bool
    before: Verdict | None = None
    seed: int | None = None
    old_measures: Mapping[str, float] = field(default_factory=dict)  # the targeted ones
    #: The old suite itself holds different verdicts for this scenario.
    flaky_before: bool = False
    test: int = 0  # the number of its first run on the new version
    runs: list[Verdict] = field(default_factory=list)
    errors: int = 0
    #: It fails where the old version did too, by the old suite's own tests: the oracle was wrong about it.
    known_failure: bool = False

    @property
    def change(self) -> Change | None:
        """What the first run suggests."""
        if self.before is None or self.known_failure or not self.runs or self.runs[0] == self.before:
            return None
        if self.before and self.runs[0]:
            return "failing_differently" if self.observed else None
        return "newly_failing" if self.runs[0] else "newly_passing"

    @property
    def flaky(self) -> bool:
        return self.flaky_before or len(set(self.runs)) > 1

    @property
    def confirmed(self) -> bool:
        return self.change is not None and not self.flaky and len(self.runs) > FEWEST_REPEATS

    def wants_repeat(self, repeats: int) -> bool:
        return (
            self.change is not None
            and not self.flaky
            and len(self.runs) <= repeats
            and self.errors < _MOST_ERRORS
        )
