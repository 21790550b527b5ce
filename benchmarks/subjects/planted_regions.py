"""Systems that fail in a few rare, separate regions. Each is a backend with a space of its own."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from hairpin.scenarios import Backend, BackendSetup, Categorical, Range, Requirement, Run, Scenario, Space


class Planted(Backend):
    clock = "simulated"
    batch_size = 10_000
    #: Places the regions.
    layout = 0
    variables: tuple[Categorical | Range, ...]
    distinct_by: tuple[str, ...]
    measures = ("reserve",)
    noise = 0.0

    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(setup)
        self.place(np.random.default_rng(self.layout))

    @classmethod
    def default_space(cls, argument: str) -> Space:
        requirements = tuple(Requirement(f"keeps_{name}", name, 0.0, above=True) for name in cls.measures)
        targets = tuple(requirement.name for requirement in requirements)
        return Space(cls.__name__.lower(), cls.variables, requirements, targets, cls.distinct_by)

    @abstractmethod
    def place(self, rng: np.random.Generator) -> None: ...

    @abstractmethod
    def margins(self, unit: np.ndarray) -> Sequence[float]:
        """One per measure, for a point of the unit cube."""

    def run(self, scenario: Scenario, seed: int) -> Run:
        margins = np.array(self.margins(self.space.to_unit(self.space.point(scenario))))
        if self.noise:
            margins += np.random.default_rng(seed).normal(0, self.noise, len(margins))
        return Run(dict(zip(self.measures, margins.tolist(), strict=True)), 60.0)


class Islands(Planted):
    """Five balls in four of ten ranges, together under 1% of the space. The measure is the way to the nearest."""

    variables = tuple(Range(f"x{i}", 0.0, 1.0) for i in range(10))
    distinct_by = ("x1", "x4", "x6", "x9")

    def place(self, rng: np.random.Generator) -> None:
        self.centres, self.radii = rng.uniform(0.1, 0.9, (5, 4)), rng.uniform(0.11, 0.16, 5)

    def margins(self, unit: np.ndarray) -> Sequence[float]:
        return [(np.linalg.norm(unit[[1, 4, 6, 9]] - self.centres, axis=1) - self.radii).min()]


class Rules(Planted):
    """Four rules, each on two kinds and a range, among twelve variables. Runs are noisy, and half tell nothing."""

    variables = (
        Categorical("present", (False, True)),
        *(Categorical(f"kind{i}", ("a", "b", "c", "d")) for i in range(6)),
        *(Range(f"dial{i}", 0.0, 100.0) for i in range(5)),
    )
    distinct_by = ("kind0", "kind1", "kind2", "dial0")
    noise = 0.01

    def place(self, rng: np.random.Generator) -> None:
        self.kinds = np.array([1 + rng.choice(4, 2, replace=False) for _ in range(4)])
        self.wanted = (rng.integers(4, size=(4, 2)) + 0.5) / 4
        self.dials, self.middles = 7 + rng.integers(3, size=4), rng.uniform(0.1, 0.9, 4)

    def margins(self, unit: np.ndarray) -> Sequence[float]:
        if unit[0] < 0.5:
            return [1000.0]
        wrong_kinds = (unit[self.kinds] != self.wanted).sum(axis=1)
        return [(0.25 * wrong_kinds + np.abs(unit[self.dials] - self.middles) - 0.06).min()]


class Pockets(Planted):
    """Two requirements with two boxes each, in three of eight variables. Far from a box, its measure is flat."""

    variables = (
        *(Range(f"x{i}", -1.0, 1.0) for i in range(6)),
        Range("count", 0, 19, integer=True),
        Categorical("mode", ("p", "q", "r")),
    )
    distinct_by = ("x0", "x1", "x2", "count")
    measures = ("clearance", "grip")

    def place(self, rng: np.random.Generator) -> None:
        self.columns = np.array([rng.choice([0, 1, 2, 3, 6], 3, replace=False) for _ in range(4)])
        self.centres = rng.uniform(0.1, 0.9, (4, 3))

    def margins(self, unit: np.ndarray) -> Sequence[float]:
        gaps = np.minimum(np.abs(unit[self.columns] - self.centres).max(axis=1) - 0.07, 0.25)
        return [40 * gaps[:2].min(), gaps[2:].min()]
