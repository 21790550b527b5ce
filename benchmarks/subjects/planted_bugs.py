"""Seeded systems with one common bug and five rare ones, and the truth about which a scenario hits.

Each bug lives in two or three of eight variables. The only measure, `margin`, is the least of the six margins.

    system = PlantedSystem("curved", seed=3)        # in a loop: system.space, .outcome(s), .hits(points)
    hairpin run --backend python:benchmarks/subjects/planted_bugs.py:Curved       # the system of seed 0

A backend takes another system from its option `system`. Run this file to check the volumes by sampling.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.stats import qmc, special_ortho_group

from hairpin.scenarios import (
    Backend,
    BackendSetup,
    Categorical,
    Outcome,
    Range,
    Requirement,
    Run,
    Scenario,
    Space,
)
from hairpin.scenarios.options import Options as BaseOptions
from hairpin.scenarios.variables import Flags, Floats

SHAPES = ("boxes", "corners", "curved", "slanted", "categories", "scales", "pass-fail")
VARIABLES, RARE_BUGS = 8, 5
COMMON_SHARE, RARE_SHARES = 0.05, (0.002, 0.004)

_CATEGORY_SIZES = (3, 4, 5)  # of the last variables, in the shape "categories"
_OTHER_CATEGORY = 0.25  # what the wrong category adds to a margin
_MOST_STRETCH = 1.5
_MOST_SCALE = 10**0.5  # so two bugs' margins differ by up to ten times
_BEND = 3.0
_SURVEY_POINTS = 2**16


@dataclass(frozen=True, eq=False)
class Bug:
    """The points within `reach` of `centre`, by a distance that depends on the shape."""

    shape: str
    dials: tuple[int, ...]
    centre: Floats
    axes: Floats  # stretches, and perhaps turns, the offsets from the centre
    category: tuple[int, int] | None = None  # a column, and the code that it must have
    bend: float = 0.0
    scale: float = 1.0
    reach: float = 0.0

    @property
    def columns(self) -> tuple[int, ...]:
        """The variables that matter."""
        return self.dials + (self.category[:1] if self.category else ())

    def margins(self, points: Floats) -> Floats:
        offsets = (points[:, self.dials] - self.centre) @ self.axes
        offsets[:, 0] += self.bend * offsets[:, -1] ** 2
        distance = np.linalg.norm(offsets, 2 if self.shape == "curved" else np.inf, axis=1)
        if self.category:
            distance += _OTHER_CATEGORY * (points[:, self.category[0]] != self.category[1])
        return self.scale * (distance - self.reach)


class PlantedSystem:
    """`bugs[0]` is the common one."""

    def __init__(self, shape: str, seed: int) -> None:
        self.shape, self.space = shape, planted_space(shape)
        rng = np.random.default_rng([SHAPES.index(shape), seed])
        survey = self.space.from_unit(qmc.Sobol(VARIABLES, seed=rng).random(_SURVEY_POINTS))
        self.bugs: list[Bug] = []
        taken = np.zeros(len(survey), dtype=bool)
        for share in (COMMON_SHARE, *rng.uniform(*RARE_SHARES, RARE_BUGS)):
            while True:
                bug = self._drawn(rng)
                bug = replace(bug, reach=float(np.quantile(bug.margins(survey), share)) / bug.scale)
                inside = bug.margins(survey) <= 0
                # A bug that lay mostly within another would be no bug of its own.
                if taken[inside].mean() < 0.25 and all({*bug.columns} != {*b.columns} for b in self.bugs):
                    break
            self.bugs.append(bug)
            taken |= inside

    def hits(self, points: Floats) -> Flags:
        """A row for each point, and a column for each bug."""
        return np.column_stack([bug.margins(points) <= 0 for bug in self.bugs])

    def found(self, scenarios: Iterable[Scenario]) -> int:
        """How many of the bugs these scenarios hit."""
        return int(self.hits(self.space.encode(scenarios)).any(axis=0).sum())

    def margins(self, points: Floats) -> Floats:
        least = np.min([bug.margins(points) for bug in self.bugs], axis=0)
        return (least > 0).astype(float) if self.shape == "pass-fail" else least

    def outcome(self, scenario: Scenario) -> Outcome:
        return Outcome(scenario, {"margin": float(self.margins(self.space.encode([scenario]))[0])})

    def _drawn(self, rng: np.random.Generator) -> Bug:
        count, category = int(rng.integers(2, 4)), None
        if self.shape == "categories" and rng.random() < 0.8:
            column = int(rng.choice(np.flatnonzero(~self.space.ordered)))
            count, category = count - 1, (column, int(rng.integers(self.space.variables[column].size)))
        dials = tuple(rng.choice(np.flatnonzero(self.space.ordered), count, replace=False).tolist())
        centre = (
            rng.integers(2, size=count) + 0.0 if self.shape == "corners" else rng.uniform(0.1, 0.9, count)
        )
        axes = np.diag(_MOST_STRETCH ** rng.uniform(-1, 1, count))
        if self.shape in ("curved", "slanted"):
            axes = special_ortho_group.rvs(count, random_state=rng) @ axes
        bend = rng.uniform(-_BEND, _BEND) if self.shape == "curved" else 0.0
        scale = _MOST_SCALE ** rng.uniform(-1, 1) if self.shape == "scales" else 1.0
        return Bug(self.shape, dials, centre, axes, category, bend, scale)


def planted_space(shape: str) -> Space:
    sizes = _CATEGORY_SIZES if shape == "categories" else ()
    variables = (
        *(Range(f"x{i}", 0.0, 1.0) for i in range(VARIABLES - len(sizes))),
        *(Categorical(f"kind{i}", tuple("abcde"[:size])) for i, size in enumerate(sizes)),
    )
    names = tuple(variable.name for variable in variables)
    return Space(f"planted-{shape}", variables, (Requirement("safe", "margin", 0.0, True),), ("safe",), names)


class PlantedBackend(Backend):
    class Options(BaseOptions):
        system: int = 0

    shape: ClassVar[str]
    needs_rig = False
    gives_traces = False
    clock = "simulated"

    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(setup)
        self.system = PlantedSystem(self.shape, self.Options.parse(setup.options, "planted system").system)

    @classmethod
    def default_space(cls, argument: str) -> Space:
        return planted_space(cls.shape)

    def run(self, scenario: Scenario, seed: int) -> Run:
        return Run(self.system.outcome(scenario).measures, 60.0)


class Boxes(PlantedBackend):
    shape = "boxes"


class Corners(PlantedBackend):
    """Each bug needs its variables near an end of their ranges."""

    shape = "corners"


class Curved(PlantedBackend):
    """Ellipsoids, turned and bent."""

    shape = "curved"


class Slanted(PlantedBackend):
    """Boxes, turned."""

    shape = "slanted"


class Categories(PlantedBackend):
    """Most bugs need one value of an unordered variable."""

    shape = "categories"


class Scales(PlantedBackend):
    """Boxes whose margins are in different units."""

    shape = "scales"


class PassFail(PlantedBackend):
    """Boxes, with a margin of 1 or 0."""

    shape = "pass-fail"


if __name__ == "__main__":
    for name in SHAPES:
        systems = [PlantedSystem(name, seed) for seed in range(5)]
        sample = systems[0].space.sample(np.random.default_rng(0), 400_000)
        shares = np.array([system.hits(sample).mean(axis=0) for system in systems])
        common, rare = shares[:, 0], shares[:, 1:]
        print(
            f"{name}: common {common.min():.2%} to {common.max():.2%}, rare {rare.min():.2%} to {rare.max():.2%}"
        )
