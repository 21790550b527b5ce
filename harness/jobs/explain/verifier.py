"""The callable that `explain --test` gets: it runs a scenario on a rig, within a budget, and keeps the run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ....scenarios.outcome import Outcome
from ....scenarios.variables import Scenario
from ...budget import counted, format_duration
from ...engine.session import OnDemand, Result
from ...engine.sources import Proposal
from ...store.store import Store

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
        self.runs: list[Result] = []
        self.spent_s = self._longest_s = 0.0

    def runs_left(self) -> int:
        left = self._allowance.runs - len(self.runs)
        time_left = (self._allowance.seconds or DEFAULT_WALL_S) - self.spent_s
        if self._session.stopped or time_left < self._longest_s:
            return 0
        return math.floor(min(left, time_left * len(self.runs) / self.spent_s)) if self.spent_s else left

    def __call__(self, scenario: Scenario, repeat: int) -> Outcome:
        return self._run(Proposal(scenario, "verification", self._seed).repeat(repeat)).outcome

    def traced(self, scenario: Scenario) -> Result:
        return self._run(Proposal(scenario, "verification", self._seed, traced=True))

    def _run(self, proposal: Proposal) -> Result:
        (result,) = self._session.run([proposal])
        self.runs.append(result)
        tell = result.tell
        cost_s = (
            tell.wall_s if tell.duration_s is None or self._allowance.seconds is None else tell.duration_s
        )
        self.spent_s, self._longest_s = self.spent_s + cost_s, max(self._longest_s, cost_s)
        return result


def earlier_checks(store: Store, name: str) -> list[Result]:
    """The runs of the finished sessions of that name."""
    rows = [row for row in store.sessions() if (row.key.role, row.key.generator) == ("verification", name)]
    finished = sorted((row for row in rows if row.ending), key=lambda row: row.key)
    return [Result(ask, tell) for row in finished for ask, tell in store.finished_tests(row)]


def evidence_in(runs: Sequence[Result]) -> list[Outcome]:
    """Each scenario's outcomes, by repeat. A seed counts once, at its worst. Errors at the end may be tried again."""
    by_seed: dict[tuple[Any, ...], dict[int, Result]] = {}
    for run in runs:
        own = by_seed.setdefault(tuple(run.ask.scenario.values()), {})
        known = own.get(run.ask.seed)
        if known is None or known.tell.error or (known.tell.status, run.tell.status) == ("pass", "violation"):
            own[run.ask.seed] = run
    outcomes = []
    for own in by_seed.values():
        repeats = [run.outcome for run in own.values()]
        while repeats and repeats[-1].error:
            repeats.pop()
        outcomes += repeats
    return outcomes


def rows_of(runs: Sequence[Result]) -> list[dict[str, Any]]:
    return [
        {
            "test": number,
            **ask.scenario,
            **tell.measures,
            "duration_s": tell.duration_s,
            "status": tell.status,
        }
        for number, (ask, tell, _) in enumerate(runs, 1)
    ]
