"""What a session writes down as it goes. Its log is all that is needed to go on after a kill."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from ...scenarios.outcome import Outcome, Status
from ...scenarios.plugin import ClockKind
from ...scenarios.variables import Scenario

Role = Literal["test", "prior", "rehearsal", "verification"]
Ending = Literal["budget", "exhausted", "generator"]


class SessionKey(NamedTuple):
    role: Role
    generator: str
    repetition: int  # from 1

    @property
    def rehearsal(self) -> "SessionKey":
        """Where this session's rehearsed runs are kept."""
        return self._replace(role="rehearsal")


class Proposal(NamedTuple):
    scenario: Scenario
    role: Role = "test"
    seed: int | None = None  # None: the one that follows from its position


class Source(Protocol):
    """Where a session's tests come from. A call of `ask` that gives nothing must change nothing."""

    @property
    def exhausted(self) -> bool: ...

    def ask(self, wanted: int) -> list[Proposal]: ...

    def tell(self, outcome: Outcome) -> None: ...

    def mark_tried(self, scenario: Scenario) -> None: ...


class Ask(NamedTuple):
    """A test that is about to run."""

    position: int  # from 1
    scenario: Scenario
    seed: int
    rig: int = 0
    started_s: float = 0.0
    generation_s: float = 0.0
    batch: int = 0  # the position of the first test from the same call of the generator
    wanted: int = 1  # how many tests that call asked for
    heard: int = 0  # how many outcomes the generator had been told by then
    role: Role = "test"


class Tell(NamedTuple):
    """How a test went."""

    position: int
    status: Status
    measures: dict[str, float]
    duration_s: float | None
    error: str | None = None
    attempts: int = 1
    ended_s: float = 0.0  # on the session's clock
    wall_s: float = 0.0
    late: bool = False  # ended past the budget

    def outcome(self, scenario: Scenario) -> Outcome:
        return Outcome(dict(scenario), dict(self.measures), self.duration_s, self.error)


@dataclass
class SessionLog:
    asks: list[Ask] = field(default_factory=list)  # by position
    tells: list[Tell] = field(default_factory=list)  # in the order of arrival
    clock: ClockKind | None = None
    elapsed_s: float = 0.0

    def unfinished(self) -> list[Ask]:
        ended = {tell.position for tell in self.tells}
        return [ask for ask in self.asks if ask.position not in ended]

    def outcomes(self) -> list[Outcome]:
        """By position, so that the order of arrival plays no part."""
        scenarios = {ask.position: ask.scenario for ask in self.asks}
        return [
            tell.outcome(scenarios[tell.position]) for tell in sorted(self.tells, key=lambda t: t.position)
        ]


class Journal(Protocol):
    """Takes one session's log. When a call returns, the entry is safe."""

    def asked(self, asks: Sequence[Ask]) -> None: ...

    def told(self, tell: Tell) -> None: ...

    def rehearsed(self, asks: Sequence[Ask], tells: Sequence[Tell]) -> None: ...

    def timed(self, clock: ClockKind | None, elapsed_s: float) -> None: ...

    def ended(self, ending: Ending) -> None: ...
