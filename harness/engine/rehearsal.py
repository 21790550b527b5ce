"""`--rehearse`: runs on a cheap backend, which guide a generator and are never counted."""

import logging
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace

from ...scenarios.errors import HairpinError, InputError
from ...scenarios.outcome import Outcome
from ...scenarios.plugin import Backend, Run
from ...scenarios.seeds import derive_seed
from ...scenarios.space import Space
from ...scenarios.variables import Scenario, Value
from ..store.log import Ask, Journal, Tell
from .attempts import run_batch
from .plan import Rig

log = logging.getLogger(__name__)


class RehearsalRig:
    """A rehearsal is a hint: once its backend is open, nothing that goes wrong on it ends a session."""

    def __init__(self, rig: Rig, space: Space, number: int = 0, offline: bool = False) -> None:
        self._name, self.space = rig.backend.name, replace(space, pool=None)
        try:
            self._backend = _open_for_what_it_can_give(rig, self.space, number, offline)
        except HairpinError as error:
            raise type(error)(f"--rehearse {self._name}: {error}") from None
        self._has_helped = False

    def run(self, scenarios: Sequence[Scenario], seeds: Sequence[int]) -> list[Run]:
        without_demands = replace(self.space, requirements=(), target=())
        size, runs = self._backend.batch_size, []
        try:
            for start in range(0, len(scenarios), size):
                part = slice(start, start + size)
                runs += run_batch(self._backend, scenarios[part], seeds[part], 0, without_demands)
        except HairpinError as error:
            runs += [Run(error=str(error))] * (len(scenarios) - len(runs))
        wanted = {requirement.measure for requirement in self.space.targets}
        self._has_helped = self._has_helped or any(wanted & run.measures.keys() for run in runs)
        if not self._has_helped:
            cause = runs[0].error or f"it returned no {' or '.join(sorted(wanted))}"
            log.warning(
                "--rehearse %s: no run has given a targeted measure. One cause: %s", self._name, cause
            )
        return runs

    def close(self) -> None:
        self._backend.close()


def _open_for_what_it_can_give(rig: Rig, space: Space, number: int, offline: bool) -> Backend:
    """A backend that refuses the space may still accept it with fewer requirements."""
    try:
        return rig.open(space, number, offline=offline)
    except InputError:
        given = []
        for measure in space.measures if len(space.measures) > 1 else ():
            with (
                suppress(HairpinError),
                closing(rig.open(_measuring(space, [measure]), number, offline=True)),
            ):
                given.append(measure)
        lacking = [r.measure for r in space.targets if r.measure not in given]
        if len(lacking) == len(space.targets):
            raise
    if lacking:
        log.warning("--rehearse %s: gives no %s, so it is no guide to that.", rig.backend.name, lacking[0])
    return rig.open(_measuring(space, given), number, offline=offline)


def _measuring(space: Space, measures: Sequence[str]) -> Space:
    kept = tuple(requirement for requirement in space.requirements if requirement.measure in measures)
    names = tuple(requirement.name for requirement in kept)
    return replace(space, requirements=kept, target=tuple(n for n in names if n in space.target) or names)


class Rehearsals:
    """One session's `rehearse`. What the store holds of it already is answered from there."""

    def __init__(
        self, rig: RehearsalRig, journal: Journal, seed_path: Sequence[int | str], past: Sequence[Outcome]
    ) -> None:
        self._rig, self._journal, self._seed_path = rig, journal, seed_path
        self._count = len(past)
        # By scenario, not by count: a call just before a kill need not come again in the same place.
        self._stored: defaultdict[tuple[Value, ...], deque[Outcome]] = defaultdict(deque)
        for outcome in past:
            self._stored[tuple(outcome.scenario.values())].append(outcome)

    def __call__(self, scenarios: Sequence[Scenario]) -> list[Outcome]:
        space = self._rig.space
        place = "a generator rehearsed a scenario outside the space"
        wanted = [space.scenario(space.point(scenario, place)) for scenario in scenarios]
        known = [self._recall(scenario) for scenario in wanted]
        fresh = iter(
            self._run([scenario for scenario, old in zip(wanted, known, strict=True) if old is None])
        )
        return [outcome or next(fresh) for outcome in known]

    def _recall(self, scenario: Scenario) -> Outcome | None:
        waiting = self._stored.get(tuple(scenario.values()))
        return waiting.popleft() if waiting else None

    def _run(self, scenarios: list[Scenario]) -> list[Outcome]:
        if not scenarios:
            return []
        first = self._count + 1
        asks = [
            Ask(position, scenario, derive_seed(*self._seed_path, position), batch=first, role="rehearsal")
            for position, scenario in enumerate(scenarios, start=first)
        ]
        runs = self._rig.run(scenarios, [ask.seed for ask in asks])
        outcomes = [
            Outcome(scenario, dict(run.measures), run.duration_s, run.error)
            for scenario, run in zip(scenarios, runs, strict=True)
        ]
        tells = [
            Tell(position, self._rig.space.status(o), dict(o.measures), o.duration_s, o.error)
            for position, o in enumerate(outcomes, start=first)
        ]
        self._journal.rehearsed(asks, tells)
        self._count += len(asks)
        return outcomes
