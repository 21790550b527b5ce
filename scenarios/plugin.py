"""What a backend is, and what a generator is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from .errors import InputError
from .history import PackedOutcomes
from .options import Options
from .outcome import Outcome
from .requirements import Requirement
from .space import Space
from .trace import Trace
from .variables import Scenario, Value

if TYPE_CHECKING:
    from .sources.readers import Reader

ClockKind = Literal["simulated", "wall"]

#: The measure that is 1 where the system under test crashed or hung on a healthy rig, and else 0.
STACK_FAILED = "stack_failed"


def requiring_survival(space: Space) -> Space:
    """The space with a target that a failed stack breaks."""
    if space.broken({STACK_FAILED: 1.0}):
        return space
    survives = Requirement("stack_survives", STACK_FAILED, 1.0, above=False)
    others = tuple(requirement for requirement in space.requirements if requirement.name != survives.name)
    target = (*(name for name in space.target if name != survives.name), survives.name)
    return replace(space, requirements=(*others, survives), target=target)


@dataclass(frozen=True)
class Run:
    """What one execution gave. With `error` set the rig spoilt it: it is no pass, but may still be a violation."""

    measures: Mapping[str, float] = field(default_factory=dict)
    duration_s: float | None = None
    error: str | None = None
    trace: Trace | None = None
    #: What else shows a traced run, such as a picture, by file name. `replay` writes these out.
    files: Mapping[str, bytes] = field(default_factory=dict)
    #: The scenario cannot be set up, and `error` may say why. It gets no verdict and no second try.
    invalid: bool = False
    #: How it failed, such as what was hit. Failures with different signatures are never one mode.
    signature: str | None = None
    #: A sentence on each part of the rig's answer that is of no use. `doctor` shows them.
    unused: tuple[str, ...] = ()


@dataclass(frozen=True)
class BackendSetup:
    """Everything a backend is built from."""

    space: Space
    argument: str = ""  # what follows the colon in --backend
    options: Mapping[str, Any] = field(default_factory=dict)  # from [backends.NAME] in the config file
    driver: str | None = None
    timeout_s: float | None = None
    rig: int = 0  # tells apart the backends that run at the same time, for ports and the like
    folder: Path | None = None  # where each test's logs may be kept; it need not exist yet
    offline: bool = False  # for `--dry-run` and `doctor`: the constructor must not insist on its rig
    python: str | None = None  # the interpreter for the user's code, where that is not Hairpin's
    crash_is_finding: bool = False


@dataclass(frozen=True)
class Preview:
    """What one test would start and write."""

    commands: Sequence[Sequence[str]] = ()
    files: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Check:
    """One thing that a backend needs, and what was found. Only a failed check keeps tests from running."""

    name: str
    status: Literal["ok", "warning", "failed"]
    found: str
    remedy: str = ""


class Backend(ABC):
    """Runs scenarios, one at a time or in batches. One instance is one rig.

    The constructor checks the set-up and raises `InputError` or `BackendUnusableError`, so that a
    mistake shows before any test runs.
    """

    Options: ClassVar[type[Options]] = Options
    #: What a report calls it.
    title: ClassVar[str] = ""
    takes_driver: ClassVar[bool] = False
    #: Whether it runs in the interpreter that --python names. A `python:` driver always does.
    takes_python: ClassVar[bool] = False
    #: Whether it honours --crash-is-finding, by giving the measure `stack_failed`.
    finds_crashes: ClassVar[bool] = False
    #: The values of --driver that run none of the user's code.
    built_in_drivers: ClassVar[tuple[str, ...]] = ()
    #: The built-in driver that each failure is held against, unless the user names a reference.
    default_reference: ClassVar[str | None] = None
    #: False where `run_traced` is known to add no trace.
    gives_traces: ClassVar[bool] = True
    #: Whether `kept_trace` can read a run's trace from its logs.
    keeps_traces: ClassVar[bool] = False
    #: False where a run takes no GPU, port or server, so that any number may run beside a session.
    needs_rig: ClassVar[bool] = True
    #: Whether a second user would wreck the run in flight, as on a server that holds one world.
    is_exclusive: ClassVar[bool] = False
    #: False where the same scenario and seed are known to give other measures each time.
    is_seeded: ClassVar[bool] = True
    #: Whether it simulates by itself, with none of the user's code or machines. Only then may a file name it.
    is_self_contained: ClassVar[bool] = False
    #: Whether it accepts a space only where it knows what each variable means on the road.
    knows_the_scene: ClassVar[bool] = False

    #: "simulated" where every run states its duration, "wall" where none does, None where the first run tells.
    clock: ClockKind | None = None
    #: How many scenarios are worth one call of `run_many`.
    batch_size: int = 1

    def __init__(self, setup: BackendSetup) -> None:
        #: The space that sessions search. A backend may narrow the one it was given.
        self.space = setup.space
        #: The variables that it cannot honour, each with the one value that it has in `space`.
        self.fixed: dict[str, Value] = {}

    @classmethod
    def default_space(cls, argument: str) -> Space | str:
        """The space, or the name of a built-in one, for a user who names none."""
        return "driving"

    @classmethod
    def readers(cls, argument: str, options: Mapping[str, Any], python: str | None) -> Mapping[str, Reader]:
        """By suffix, for the sources of a space that only this backend can read."""
        return {}

    @classmethod
    def files_run(cls, space: Space) -> Sequence[str]:
        """Those of the space's files that are under test too, from the folder where the user started."""
        return ()

    @abstractmethod
    def run(self, scenario: Scenario, seed: int) -> Run:
        """Run one scenario. The seed is in [0, 2**31)."""

    def run_many(self, scenarios: Sequence[Scenario], seeds: Sequence[int]) -> list[Run]:
        """Equal to `run` on each pair; override it where a batch is faster."""
        return [self.run(scenario, seed) for scenario, seed in zip(scenarios, seeds, strict=True)]

    def run_traced(self, scenario: Scenario, seed: int) -> Run:
        """Equal to `run`, with a trace where the backend can give one."""
        return self.run(scenario, seed)

    def keep_trace(self, scenario: Scenario, seed: int, run: Run) -> None:  # noqa: B027
        """Is shown each run that has a trace, once its measures are checked and its formulas worked out."""

    @classmethod
    def kept_trace(cls, kept: Path) -> Trace | None:
        """From a test's own folder of logs, without a rig."""
        return None

    def preview(self, scenario: Scenario, seed: int) -> Preview:
        """What `run` would do, for `--dry-run`."""
        return Preview()

    def examine(self) -> Iterator[Check]:
        """Check what the rig needs, for `hairpin doctor`."""
        return iter(())

    def show_recording(self, kept: Path) -> None:
        """Play the recording in a test's own folder, and return when it is over."""
        raise InputError("--recording: this backend makes no recordings. Leave the flag out.")

    def close(self) -> None:  # noqa: B027
        """Release what the backend holds. May be called from another thread, to end a run in flight."""


Rehearse = Callable[[Sequence[Scenario]], Sequence[Outcome]]


class Generator(ABC):
    """Chooses tests.

    Its state must depend only on the constructor's arguments and the sequence of calls, because a
    session is resumed by repeating them: draw every random number from `self.rng`.
    """

    #: Subclass `Options` to take settings from `[generators.NAME]` in the config file.
    Options: ClassVar[type[Options]] = Options

    def __init__(
        self,
        space: Space,
        seed: int,
        prior: Sequence[Outcome] = (),
        options: Mapping[str, Any] | None = None,
        rehearse: Rehearse | None = None,
    ) -> None:
        self.space = space
        self.rng = np.random.default_rng(seed)
        self.prior: Sequence[Outcome] = prior if isinstance(prior, PackedOutcomes) else tuple(prior)
        self.options: Any = self.Options.parse(options, f"options of {type(self).__name__}")
        self.rehearse = rehearse

    @abstractmethod
    def ask(self, n: int) -> list[Scenario]:
        """Up to `n` scenarios to run next. An empty list means that it has none left."""

    def tell(self, outcome: Outcome) -> None:  # noqa: B027
        """Learn one outcome. Outcomes may come late, out of order or as errors."""
