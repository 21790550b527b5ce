"""One session, with all that it needs to run in this process or in another."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from ...scenarios.history import PackedOutcomes
from ...scenarios.outcome import Outcome
from ...scenarios.seeds import derive_seed
from ...scenarios.space import Space
from ..budget import Budget
from ..plugins.config import Choice
from ..store.log import Ask, Journal, SessionKey, SessionLog, Tell
from .plan import Plan
from .proposals import Proposals
from .rehearsal import Rehearsals
from .rigs import Rigs
from .session import Limits, Session

# A test's number is (repetition - 1, generator, position) in decimal fields, so it never changes when
# generators or repetitions are added.
NUMBERS_PER_SESSION = 10**6
MOST_GENERATORS = 100


def number_base(generator: int, repetition: int) -> int:
    return ((repetition - 1) * MOST_GENERATORS + generator) * NUMBERS_PER_SESSION


@dataclass(frozen=True)
class Job:
    key: SessionKey
    prior: PackedOutcomes
    past: SessionLog
    rehearsed: list[Outcome]
    given_up: dict[int, str] = field(
        default_factory=dict
    )  # unfinished tests that are not to run again, and why

    def budget(self, plan: Plan) -> Budget:
        return Budget(tests=plan.prior.random_runs) if self.key.role == "prior" else plan.budget

    def run(self, plan: Plan, rigs: Rigs, journal: Journal) -> None:
        seed_path: tuple[int | str, ...] = (plan.seed, self.key.repetition)
        rehearse = None
        if self.key.role == "prior":
            choice, seed_path = Choice(name="random", use="random"), (*seed_path, "prior")
        else:
            choice = next(choice for choice in plan.generators if choice.name == self.key.generator)
            if cheap := rigs.rehearsal_for(choice.name):
                rehearse = Rehearsals(cheap, journal, (*seed_path, "rehearsal"), self.rehearsed)
        with plan.rig.at_home():
            seed = derive_seed(*seed_path, "generator")
            proposals = Proposals(
                choice, rigs.space, seed, self.prior, self.key.role, rehearse, plan.budget.seconds is not None
            )
        most_tests = NUMBERS_PER_SESSION - 1 if plan.command == "compare" else None
        limits = Limits(self.budget(plan), plan.max_errors, most_tests)
        # The matrices are small, and a sum must not depend on how many threads took part in it.
        with threadpool_limits(1, user_api="blas"):
            Session(proposals, rigs, journal, limits, seed_path, self.past).run(self.given_up)

    def to_json(self) -> Any:
        past = self.past
        return [
            self.key,
            [self.prior.points.ravel().tolist(), self.prior.numbers.ravel().tolist()],
            [past.asks, past.tells, past.clock, past.elapsed_s],
            [[o.scenario, o.measures, o.duration_s, o.error] for o in self.rehearsed],
            list(self.given_up.items()),
        ]

    @classmethod
    def from_json(cls, message: Any, space: Space) -> Self:
        key, (points, numbers), (asks, tells, clock, elapsed_s), rehearsed, given_up = message
        shapes = (-1, len(space.names)), (-1, len(space.measures) + 1)
        return cls(
            SessionKey(*key),
            PackedOutcomes(space, np.reshape(points, shapes[0]), np.reshape(numbers, shapes[1])),
            SessionLog([*map(Ask._make, asks)], [*map(Tell._make, tells)], clock, elapsed_s),
            [Outcome(*fields) for fields in rehearsed],
            dict(given_up),
        )
