"""Where a session's tests come from: a list, or a generator."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...scenarios.errors import HairpinError, InputError
from ...scenarios.history import PackedOutcomes
from ...scenarios.outcome import Draw, Outcome
from ...scenarios.plugin import Rehearse
from ...scenarios.seeds import repeat_seed
from ...scenarios.space import Space
from ...scenarios.untried import Untried
from ...scenarios.variables import Scenario
from ..plugins.config import Choice
from ..plugins.registry import generator_class
from ..plugins.user_code import describe_failure
from ..store.log import Role

_MOST_REPEATS_IN_A_ROW = 1000


class Proposal(NamedTuple):
    scenario: Scenario
    role: Role = "test"
    seed: int | None = None  # None: the one that follows from its position
    traced: bool = False
    draw: Draw | None = None

    def repeat(self, number: int) -> "Proposal":
        """Number 0 is the test itself. Each later one has a seed of its own, or it would only repeat its luck."""
        return (
            Proposal(self.scenario, "verification", repeat_seed(self.seed or 0, number)) if number else self
        )


class Source(Protocol):
    """Says which runs come next, and is told each outcome. A call of `ask` that gives nothing must change nothing."""

    @property
    def exhausted(self) -> bool: ...

    def ask(self, wanted: int) -> list[Proposal]: ...

    def tell(self, outcome: Outcome) -> None: ...

    def mark_tried(self, scenario: Scenario) -> None:
        """For a stored test, which stands whether or not the source would choose it again."""


#: Makes what chooses a session's tests in a generator's place, from its space, seed, prior and way to rehearse.
SourceMaker = Callable[[Space, int, Sequence[Outcome], Rehearse | None], Source]


class Listed:
    """Tests that are named beforehand, whatever comes of them."""

    def __init__(self) -> None:
        self._waiting: deque[Proposal] = deque()
        self.add = self._waiting.append

    @property
    def exhausted(self) -> bool:
        return not self._waiting

    def ask(self, wanted: int) -> list[Proposal]:
        return [self._waiting.popleft() for _ in range(min(wanted, len(self._waiting)))]

    def tell(self, outcome: Outcome) -> None:
        """Nothing is learnt."""

    def mark_tried(self, scenario: Scenario) -> None:
        """A scenario may be listed any number of times."""


class Proposals:
    """The session's side of a generator: only new scenarios of the space get through, whoever wrote it."""

    def __init__(
        self,
        choice: Choice,
        space: Space,
        seed: int,
        prior: Sequence[Outcome],
        role: Role = "test",
        rehearse: Rehearse | None = None,
        budget_is_time: bool = True,
    ) -> None:
        self._name, self._space, self._role = choice.name, space, role
        self._untried = Untried(space)
        if not isinstance(prior, PackedOutcomes):  # which makes a fresh copy of an outcome at each look
            prior = [Outcome(dict(o.scenario), dict(o.measures), o.duration_s, o.error) for o in prior]
        for point in (
            prior.points if isinstance(prior, PackedOutcomes) else space.encode(o.scenario for o in prior)
        ):
            self._untried.remove(point)
        found = generator_class(choice.use)
        options = dict(choice.options)
        if not budget_is_time and "per_second" in getattr(
            getattr(found, "Options", None), "model_fields", ()
        ):
            options.setdefault("per_second", False)  # short runs are then worth nothing
        extra = {} if rehearse is None else {"rehearse": rehearse}
        self._generator = self._call(
            lambda: found(space=space, seed=seed, prior=prior, options=options, **extra)
        )

    @property
    def exhausted(self) -> bool:
        return self._untried.exhausted

    def mark_tried(self, scenario: Scenario) -> None:
        self._untried.remove(self._space.point(scenario))

    def ask(self, wanted: int) -> list[Proposal]:
        """Fewer than `wanted` means that the space, or the generator, has no more."""
        accepted: list[Proposal] = []
        repeats = 0
        while len(accepted) < wanted and repeats < _MOST_REPEATS_IN_A_ROW and not self.exhausted:
            missing = wanted - len(accepted)
            proposed = self._call(lambda: self._generator.ask(missing))  # noqa: B023
            if not isinstance(proposed, list | tuple) or not all(isinstance(s, Mapping) for s in proposed):
                raise InputError(
                    f"generator {self._name}: ask returned {proposed!r:.80}. Return a list of dicts."
                )
            if not proposed:
                break
            for scenario in proposed[:missing]:
                admitted = self._admit(scenario)
                repeats = 0 if admitted else repeats + 1
                accepted += [Proposal(admitted, self._role)] if admitted else []
        return accepted

    def tell(self, outcome: Outcome) -> None:
        self._call(lambda: self._generator.tell(outcome))

    def _admit(self, scenario: Mapping[str, object]) -> Scenario | None:
        point = self._space.point(scenario, f"generator {self._name} proposed a scenario outside the space")
        if point not in self._untried:
            if self.exhausted:
                return None
            point = self._untried.nearest(point[np.newaxis])[0]
            if point not in self._untried:
                return None
        self._untried.remove(point)
        return self._space.scenario(point)

    def _call(self, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except HairpinError:
            raise
        except Exception as error:
            raise InputError(f"generator {self._name} failed with {describe_failure(error)}.") from error
