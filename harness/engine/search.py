"""A generator's session, with the runs that guide it and are never counted: rehearsals, and those of the reference."""

import logging
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from threadpoolctl import threadpool_limits

from ...scenarios.errors import HairpinError, InputError
from ...scenarios.history import PackedOutcomes
from ...scenarios.outcome import Outcome
from ...scenarios.plugin import Backend, Run
from ...scenarios.seeds import derive_seed
from ...scenarios.space import Space
from ...scenarios.variables import Scenario
from ..plugins.config import Choice
from ..plugins.registry import STOP_RULES
from ..store.log import Journal, SessionKey, SessionLog
from .executors import Executor, Order, close_together
from .executors.local import LocalExecutor, run_on
from .executors.messages import Assignment
from .plan import NUMBERS_PER_SESSION, Plan, Rig
from .session import OnDemand, Reference, Session, SessionRules
from .sources import Proposal, Proposals, SourceMaker

log = logging.getLogger(__name__)


class Searcher:
    """Runs generators in this process. Those that rehearse on the same backend share it."""

    def __init__(self, plan: Plan, executor: Executor, rig_number: int = 0) -> None:
        self._plan, self._executor, self._rig_number = plan, executor, rig_number
        self._rehearsals: dict[str, RehearsalExecutor] = {}
        self._reference: LocalExecutor | None = None
        self.make_source: SourceMaker | None = None

    def rehearsal_for(self, generator: str) -> "RehearsalExecutor | None":
        """Opened at the first call."""
        if (rig := self._plan.rehearsal_for(generator)) is None:
            return None
        if (key := rig.model_dump_json()) not in self._rehearsals:
            self._rehearsals[key] = RehearsalExecutor(rig, self._executor.space, self._rig_number)
        return self._rehearsals[key]

    def open_reference(self) -> LocalExecutor | None:
        if (rig := self._plan.reference) is not None and self._reference is None:
            try:
                self._reference = LocalExecutor(
                    lambda _: rig.open(replace(self._executor.space, pool=None), self._rig_number)
                )
            except HairpinError as error:
                raise type(error)(f"--reference {rig.driver or rig.backend.name}: {error}") from None
        return self._reference

    def reference_for(self, key: SessionKey, journal: Journal, past: SessionLog) -> Reference | None:
        rig, executor = self._plan.reference, self.open_reference()
        if rig is None or executor is None or key.role != "test":
            return None
        session = OnDemand(
            key.companion("reference"),
            executor,
            journal,
            SessionRules(None, rig.retries, self._plan.max_errors),
            past,
        )
        return Reference(session, is_costly=rig.declared.needs_rig)

    def run(self, assignment: Assignment, journal: Journal) -> None:
        plan, key, space = self._plan, assignment.key, self._executor.space
        seed_path: tuple[int | str, ...] = (plan.seed, key.repetition)
        rehearse = None
        if key.role == "prior":
            choice, seed_path = Choice(name="random", use="random"), (*seed_path, "prior")
        else:
            choice = next(choice for choice in plan.generators if choice.name == key.generator)
            if cheap := self.rehearsal_for(choice.name):
                rules = SessionRules(None, retries=0, max_errors=0, seed_path=(*seed_path, "rehearsal"))
                session = OnDemand(key.companion("rehearsal"), cheap, journal, rules, assignment.rehearsed)
                rehearse = partial(cheap.rehearse, session)
        prior = PackedOutcomes(space, assignment.prior_points, assignment.prior_numbers)
        with plan.rig.at_home():
            seed = derive_seed(*seed_path, "generator")
            source = (
                self.make_source(space, seed, prior, rehearse)
                if self.make_source and key.role == "test"
                else Proposals(
                    choice, space, seed, prior, key.role, rehearse, plan.budget.seconds is not None
                )
            )
        most_tests = NUMBERS_PER_SESSION - 1 if plan.command == "compare" else None
        reference = self.reference_for(key, journal, assignment.references)
        stop = (
            STOP_RULES.load("dry")(space, plan.until_dry) if plan.until_dry and key.role == "test" else None
        )
        rules = SessionRules(
            plan.budget_of(key), plan.rig.retries, plan.max_errors, seed_path, most_tests, reference, stop
        )
        # The matrices are small, and a sum must not depend on how many threads took part in it.
        with threadpool_limits(1, user_api="blas"):
            Session(key, source, self._executor, journal, rules, assignment.past).run()

    def close(self) -> None:
        close_together([other.close for other in (*self._rehearsals.values(), self._reference) if other])


class RehearsalExecutor(LocalExecutor):
    """A rehearsal is a hint. It need not give every measure, and nothing that goes wrong in it ends a session."""

    def __init__(self, rig: Rig, space: Space, number: int = 0, offline: bool = False) -> None:
        self._name, space = rig.backend.name, replace(space, pool=None)
        try:
            super().__init__(lambda _: _open_for_what_it_can_give(rig, space, number, offline))
        except HairpinError as error:
            raise type(error)(f"--rehearse {self._name}: {error}") from None
        self.space, self._without_demands = space, replace(space, requirements=(), target=())
        self._has_helped = False

    def run(self, rig: int, orders: Sequence[Order]) -> list[Run]:
        try:
            return run_on(self.backends[0], orders, self._without_demands)
        except HairpinError as error:
            return [Run(error=str(error))] * len(orders)

    def rehearse(self, session: OnDemand, scenarios: Sequence[Scenario]) -> list[Outcome]:
        space, place = self.space, "a generator rehearsed a scenario outside the space"
        points = space.allowed_near(space.encode(scenarios, place))
        proposals = [Proposal(scenario, "rehearsal") for scenario in space.decode(points)]
        outcomes = [result.outcome for result in session.run(proposals)]
        wanted = {requirement.measure for requirement in space.targets}
        self._has_helped = self._has_helped or any(wanted & outcome.measures.keys() for outcome in outcomes)
        if outcomes and not self._has_helped:
            cause = outcomes[0].error or f"it returned no {' or '.join(sorted(wanted))}"
            log.warning(
                "--rehearse %s: no run has given a targeted measure. One cause: %s", self._name, cause
            )
        return outcomes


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
