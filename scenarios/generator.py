"""What a generator is: asked for scenarios, told their outcomes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from .options import Options
from .outcome import Outcome
from .packed import PackedOutcomes
from .space import Space
from .variables import Scenario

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
