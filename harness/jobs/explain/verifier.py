"""The callable that `explain --test` gets: it runs a scenario on a rig, within a budget, and keeps the run."""

import math
from dataclasses import dataclass
from typing import Any

from ....scenarios.outcome import Outcome
from ....scenarios.variables import Scenario
from ...budget import counted, format_duration
from ...engine.session import OnDemand, Result
from ...engine.sources import Proposal

DEFAULT_RUNS = 500
DEFAULT_WALL_S = 7200.0


@dataclass(frozen=True)
class Allowance:
    """`seconds` count on the backend's own clock. Without them the limit is two hours of real time."""

    runs: int
    seconds: float | None

    def __str__(self) -> str:
        time_limit = format_duration(self.seconds or DEFAULT_WALL_S) + " of real time" * (
            self.seconds is None
        )
        return f"{counted(self.runs, 'run')} or {time_limit}"


class Verifier:
    """Runs one scenario at a time, and says how many more runs the allowance will bear."""

    def __init__(self, session: OnDemand, seed: int, allowance: Allowance) -> None:
        self._session, self._seed, self._allowance = session, seed, allowance
        self._runs: list[Result] = []
        self.spent_s = self._longest_s = 0.0

    def runs_left(self) -> int:
        left = self._allowance.runs - len(self._runs)
        time_left = (self._allowance.seconds or DEFAULT_WALL_S) - self.spent_s
        if self._session.stopped or time_left < self._longest_s:
            return 0
        return math.floor(min(left, time_left * len(self._runs) / self.spent_s)) if self.spent_s else left

    def __call__(self, scenario: Scenario, repeat: int) -> Outcome:
        (result,) = self._session.run([Proposal(scenario, "verification", self._seed).repeat(repeat)])
        self._runs.append(result)
        tell = result.tell
        cost_s = (
            tell.wall_s if tell.duration_s is None or self._allowance.seconds is None else tell.duration_s
        )
        self.spent_s, self._longest_s = self.spent_s + cost_s, max(self._longest_s, cost_s)
        return result.outcome

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "test": number,
                **ask.scenario,
                **tell.measures,
                "duration_s": tell.duration_s,
                "status": tell.status,
            }
            for number, (ask, tell, _) in enumerate(self._runs, 1)
        ]
