"""What a session writes down as it goes. Its log is all that is needed to go on after a kill."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from ...scenarios.outcome import VERDICTS, Draw, Outcome, Status
from ...scenarios.plugin import ClockKind
from ...scenarios.variables import Scenario

#: Only a `test` is counted. A `recheck` shows whether the backend is still the one that ran the others.
Role = Literal["test", "prior", "rehearsal", "verification", "recheck", "reference"]
Ending = Literal["budget", "exhausted", "generator", "dry"]


class SessionKey(Struct, frozen=True, order=True):
    role: Role
    generator: str
    repetition: int  # from 1

    def companion(self, role: Role) -> "SessionKey":
        """Where this session's rehearsals are kept, or its runs of the reference."""
        return SessionKey(role, self.generator, self.repetition)


class Ask(Struct, frozen=True):
    """A test that is about to run."""

    position: int  # from 1
    scenario: Scenario
    seed: int
    rig: int = 0
    started_s: float = 0.0
    generation_s: float = 0.0
    batch: int = 0  # the position of the first test from the same call of the source
    wanted: int = 1  # how many tests that call asked for
    heard: int = 0  # how many outcomes the source had been told by then
    role: Role = "test"
    draw: Draw | None = None


class Try(Struct, frozen=True, tag=True):
    """A run that gave no verdict, so that its test ran again. A test's last try is its `Tell`."""

    position: int
    error: str
    measures: dict[str, float] = {}
    duration_s: float | None = None
    wall_s: float = 0.0
    lost: bool = False  # with its worker


class Tell(Struct, frozen=True):
    """How a test went."""

    position: int
    status: Status
    measures: dict[str, float]
    duration_s: float | None
    error: str | None = None  # why there is no verdict
    attempts: int = 1
    ended_s: float = 0.0  # on the session's clock
    wall_s: float = 0.0
    late: bool = False  # ended past the budget
    trouble: str | None = None  # what else was wrong with a violation's run
    signature: str | None = None

    def outcome(self, scenario: Scenario) -> Outcome:
        measures = dict(self.measures) if self.status in VERDICTS else {}
        invalid = self.status == "invalid"
        return Outcome(dict(scenario), measures, self.duration_s, self.error, self.signature, invalid=invalid)


class Asked(Struct, tag=True):
    asks: list[Ask]


class Told(Struct, tag=True):
    tells: list[Tell]


class Timed(Struct, tag=True):
    clock: ClockKind | None
    elapsed_s: float


class Ended(Struct, tag=True):
    ending: Ending | None  # None opens it again, for a larger budget


Entry = Asked | Try | Told | Timed | Ended
#: Takes the entries of sessions' logs. When a call returns, its entry is safe.
Journal = Callable[[SessionKey, Entry], None]


class SessionLog(Struct):
    asks: list[Ask] = []
    tells: list[Tell] = []
    tries: list[Try] = []
    clock: ClockKind | None = None
    elapsed_s: float = 0.0

    def unfinished(self) -> list[Ask]:
        ended = {tell.position for tell in self.tells}
        return [ask for ask in self.asks if ask.position not in ended]

    def finished(self) -> list[tuple[Ask, Tell]]:
        """By position, so that the order of arrival plays no part."""
        return [(self.asks[tell.position - 1], tell) for tell in sorted(self.tells, key=lambda t: t.position)]

    def outcomes(self) -> list[Outcome]:
        return [tell.outcome(ask.scenario) for ask, tell in self.finished()]
