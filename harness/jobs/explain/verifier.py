"""The callable that `explain --test` gets: it runs a scenario on a rig, within a budget, and keeps the run."""

import json
import logging
import math
from dataclasses import dataclass
from typing import Any

from ....scenarios.outcome import Outcome
from ....scenarios.plugin import Backend
from ....scenarios.seeds import derive_seed, repeat_seed
from ....scenarios.variables import Scenario
from ...budget import counted, format_duration
from ...engine.attempts import attempt
from ...engine.plan import DEFAULT_MAX_ERRORS, Rig
from ...progress import Occasionally
from ...store.log import Ask, Journal, SessionKey, Tell
from ...store.store import Store

log = logging.getLogger(__name__)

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
    def __init__(self, backend: Backend, rig: Rig, seed: int, allowance: Allowance) -> None:
        self._backend, self._rig, self._seed, self._allowance = backend, rig, seed, allowance
        self.runs: list[tuple[Ask, Tell]] = []
        self.spent_s = 0.0
        self._errors_in_a_row = 0
        self._longest_s = 0.0
        self._journal: Journal | None = None
        self._earlier: dict[tuple[str, int], Tell] = {}
        self._position = 0
        self._line = Occasionally()

    @property
    def broken_down(self) -> bool:
        return self._errors_in_a_row >= DEFAULT_MAX_ERRORS

    def keep_in(self, store: Store, test: int) -> None:
        """Store every run. Where the same check was cut short, its runs are not paid for again."""
        name = f"test {test} on {self._rig.backend.name} {derive_seed(self._rig.model_dump_json()):08x}"
        rows = [row for row in store.sessions() if row.key[:2] == ("verification", name)]
        last = max(rows, key=lambda row: row.key.repetition, default=None)
        key = SessionKey("verification", name, len(rows) + 1)
        if last is not None and last.ending is None:
            key, self._position = last.key, max((ask.position for ask in store.log(last).asks), default=0)
            finished = store.finished_tests(last)
            self._earlier = {_key(ask): tell for ask, tell in finished if tell.error is None}
            log.info("Going on from %s of an unfinished check.", counted(len(self._earlier), "run"))
        self._journal = store.journal(key)

    def finish(self) -> None:
        if self._journal is not None and not self.broken_down:
            self._journal.ended("generator" if self.runs_left() else "budget")

    def runs_left(self) -> int:
        left = self._allowance.runs - len(self.runs)
        time_left = (self._allowance.seconds or DEFAULT_WALL_S) - self.spent_s
        if self.broken_down or time_left < self._longest_s:
            return 0
        return min(left, math.floor(time_left * len(self.runs) / self.spent_s)) if self.spent_s else left

    def __call__(self, scenario: Scenario, repeat: int) -> Outcome:
        seed = repeat_seed(self._seed, repeat)
        ask = Ask(self._position + 1, scenario, seed, started_s=self.spent_s, role="verification")
        tell = self._earlier.get(_key(ask)) or self._run(ask)
        self.runs.append((ask, tell))
        self.spent_s += (cost_s := self._cost_s(tell.duration_s, tell.wall_s))
        self._longest_s = max(self._longest_s, cost_s)
        self._errors_in_a_row = 0 if tell.error is None else self._errors_in_a_row + 1
        if self._line.is_due():
            log.info("%s done, %s more at most.", counted(len(self.runs), "run"), self.runs_left())
        return tell.outcome(scenario)

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "test": number,
                **ask.scenario,
                **tell.measures,
                "duration_s": tell.duration_s,
                "status": tell.status,
            }
            for number, (ask, tell) in enumerate(self.runs, 1)
        ]

    def _cost_s(self, duration_s: float | None, wall_s: float) -> float:
        return wall_s if duration_s is None or self._allowance.seconds is None else duration_s

    def _run(self, ask: Ask) -> Tell:
        self._position = ask.position
        if self._journal is not None:
            self._journal.asked([ask])
        run, tries, wall_s = attempt(self._backend, ask.scenario, ask.seed, self._rig.retries)
        status = self._backend.space.status(Outcome(ask.scenario, run.measures, error=run.error))
        ended_s = self.spent_s + self._cost_s(run.duration_s, wall_s)
        tell = Tell(
            ask.position, status, dict(run.measures), run.duration_s, run.error, tries, ended_s, wall_s
        )
        if self._journal is not None:
            self._journal.told(tell)
        return tell


def _key(ask: Ask) -> tuple[str, int]:
    return json.dumps(ask.scenario, sort_keys=True), ask.seed
